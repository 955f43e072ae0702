/* The bootstrap service: a selected component, with checks, a timeout and a log of dead ranks. */
#include "mca/bootstrap/base/alone.h"
#include "mca/bootstrap/base/base.h"
#include "mca/bootstrap/base/select.h"
#include "opal/util/util.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Each rank publishes the name of its `comm` component here, to tell a peer that has chosen another
 * from one that is not there at all. */
static const char component_key[] = "faro.component";

static const char same_engine_advice[] =
    "Every rank must select the same engine. A plain environment variable reaches only the "
    "launcher's own host: use `mpirun --mca faro_comm NAME` or `prterun --pmixmca faro_comm NAME`";

enum { FENCE_NAP_NS = 200 * 1000 };

struct faro_bootstrap {
    const faro_plugin_t *user;
    const faro_bootstrap_ops_t *ops;
    void *module;
    faro_bootstrap_info_t info;
    bool has_ticket;

    int64_t timeout_s;
    bool is_fencing;
    int64_t fence_deadline_ns;

    /* Reports come on the component's thread. */
    pthread_mutex_t lost_lock;
    int *lost;
    atomic_size_t num_lost;
    size_t num_taken;
    void (*notify)(void *arg);
    void *notify_arg;
};

static atomic_bool has_started;

static faro_status_t start_module(faro_bootstrap_t *bootstrap, faro_plugin_t *provider)
{
    if (provider == NULL) {
        bootstrap->ops = &faro_bootstrap_alone_ops;
        return bootstrap->ops->init(NULL, bootstrap, &bootstrap->info, &bootstrap->module);
    }
    bootstrap->has_ticket = faro_bootstrap_ticket(provider, NULL) != NULL;
    if (!bootstrap->has_ticket) {
        atomic_store(&has_started, true);
    }
    bootstrap->ops = faro_plugin_ops(provider);
    faro_plugin_begin_call();
    const faro_status_t status = faro_plugin_end_call(
        bootstrap->ops->init(provider, bootstrap, &bootstrap->info, &bootstrap->module));
    if (status != FARO_OK) {
        return faro_fail_while(status, "%s cannot join the job", faro_plugin_name(provider));
    }
    faro_plugin_selected(provider);
    return FARO_OK;
}

static void free_bootstrap(faro_bootstrap_t *bootstrap)
{
    (void)pthread_mutex_destroy(&bootstrap->lost_lock);
    free(bootstrap->lost);
    free(bootstrap);
}

faro_status_t faro_bootstrap_open(faro_plugin_t *plugin, faro_bootstrap_t **bootstrap)
{
    faro_plugin_t *provider;
    faro_status_t status = faro_bootstrap_find_provider(plugin, &provider);
    if (status != FARO_OK) {
        return status;
    }
    faro_bootstrap_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("a bootstrap");
    }
    *self = (faro_bootstrap_t){.user = plugin,
                               .info.struct_size = sizeof self->info,
                               .timeout_s = faro_bootstrap_timeout_s(plugin),
                               .lost_lock = PTHREAD_MUTEX_INITIALIZER};

    status = start_module(self, provider);
    if (status != FARO_OK) {
        free_bootstrap(self);
        return status;
    }
    const char *name = faro_plugin_name(plugin);
    status = faro_bootstrap_put(self, component_key, name, strlen(name));
    if (status != FARO_OK) {
        faro_bootstrap_close(self);
        return status;
    }
    faro_joining_t *joining = faro_bootstrap_joining(plugin);
    if (joining != NULL) {
        joining->has_joined = true;
    }
    *bootstrap = self;
    return FARO_OK;
}

void faro_bootstrap_close(faro_bootstrap_t *bootstrap)
{
    if (bootstrap != NULL) {
        bootstrap->ops->finalize(bootstrap->module);
        free_bootstrap(bootstrap);
    }
}

bool faro_bootstrap_has_started(void)
{
    return atomic_load(&has_started);
}

int faro_bootstrap_rank(const faro_bootstrap_t *bootstrap)
{
    return bootstrap->info.rank;
}

int faro_bootstrap_size(const faro_bootstrap_t *bootstrap)
{
    return bootstrap->info.size;
}

bool faro_bootstrap_must_survive(const faro_bootstrap_t *bootstrap)
{
    return bootstrap->has_ticket;
}

bool faro_bootstrap_is_on_loopback(const faro_bootstrap_t *bootstrap)
{
    return bootstrap->info.is_on_loopback;
}

static faro_status_t check_key(const char *key)
{
    if (key == NULL || key[0] == '\0' || strlen(key) > FARO_BOOTSTRAP_MAX_KEY) {
        return faro_fail(FARO_ERR_INVALID, "a bootstrap key must have 1 to %d bytes",
                         FARO_BOOTSTRAP_MAX_KEY);
    }
    return FARO_OK;
}

faro_status_t faro_bootstrap_put(faro_bootstrap_t *bootstrap, const char *key, const void *value,
                                 size_t size)
{
    if (value == NULL && size > 0) {
        return faro_fail(FARO_ERR_INVALID, "a bootstrap value of %zu bytes is NULL", size);
    }
    const faro_status_t status = check_key(key);
    return status == FARO_OK ? bootstrap->ops->put(bootstrap->module, key, value, size) : status;
}

/* Whether the peer has opened this bootstrap with our component. If not, describes the failure. */
static bool check_peer_engine(const faro_bootstrap_t *bootstrap, int peer)
{
    const char *ours = faro_plugin_name(bootstrap->user);
    const void *theirs;
    size_t size;
    if (bootstrap->ops->get(bootstrap->module, peer, component_key, &theirs, &size) != FARO_OK) {
        faro_error_set(
            "rank %d selected %s, but rank %d is silent: most likely it selected another "
            "engine. %s",
            bootstrap->info.rank, ours, peer, same_engine_advice);
        return false;
    }
    if (size != strlen(ours) || memcmp(theirs, ours, size) != 0) {
        faro_error_set("rank %d selected %s, but rank %d selected %.*s. %s", bootstrap->info.rank,
                       ours, peer, (int)size, (const char *)theirs, same_engine_advice);
        return false;
    }
    return true;
}

faro_status_t faro_bootstrap_get(faro_bootstrap_t *bootstrap, int peer, const char *key,
                                 const void **value, size_t *size)
{
    if (peer < 0 || peer >= bootstrap->info.size) {
        return faro_fail(FARO_ERR_INVALID, "there is no rank %d in a job of %d", peer,
                         bootstrap->info.size);
    }
    faro_status_t status = check_key(key);
    if (status == FARO_OK) {
        status = bootstrap->ops->get(bootstrap->module, peer, key, value, size);
    }
    if (status != FARO_ERR_NOT_FOUND) {
        return status;
    }
    if (!check_peer_engine(bootstrap, peer)) {
        return FARO_ERR_MISMATCH;
    }
    return faro_fail(FARO_ERR_NOT_FOUND, "%s on rank %d put no key '%s' before the last fence",
                     faro_plugin_name(bootstrap->user), peer, key);
}

static faro_status_t start_fence(faro_bootstrap_t *bootstrap, faro_status_t (*start)(void *module))
{
    if (bootstrap->is_fencing) {
        return faro_fail(FARO_ERR_STATE, "the last fence has not completed");
    }
    const faro_status_t status = start(bootstrap->module);
    bootstrap->is_fencing = status == FARO_OK;
    bootstrap->fence_deadline_ns = faro_deadline_ns(bootstrap->timeout_s * 1000);
    return status;
}

faro_status_t faro_bootstrap_fence_start(faro_bootstrap_t *bootstrap)
{
    return start_fence(bootstrap, bootstrap->ops->fence_start);
}

faro_status_t faro_bootstrap_barrier_start(faro_bootstrap_t *bootstrap)
{
    const faro_bootstrap_ops_t *ops = bootstrap->ops;
    return start_fence(bootstrap,
                       ops->barrier_start != NULL ? ops->barrier_start : ops->fence_start);
}

static faro_status_t describe_timeout(const faro_bootstrap_t *bootstrap)
{
    faro_error_set("not every rank of %s reached the fence", faro_plugin_name(bootstrap->user));
    int peer = 0;
    /* With a ticket, no rank gets this far unless all have opened the bootstrap. */
    while (!bootstrap->has_ticket && peer < bootstrap->info.size &&
           check_peer_engine(bootstrap, peer)) {
        peer++;
    }
    return faro_fail_while(FARO_ERR_TIMEOUT, "gave up after %lld s (bootstrap_base_timeout)",
                           (long long)bootstrap->timeout_s);
}

static int lost_at(faro_bootstrap_t *bootstrap, size_t index)
{
    (void)pthread_mutex_lock(&bootstrap->lost_lock);
    const int peer = bootstrap->lost[index];
    (void)pthread_mutex_unlock(&bootstrap->lost_lock);
    return peer;
}

faro_status_t faro_bootstrap_fence_test(faro_bootstrap_t *bootstrap)
{
    if (!bootstrap->is_fencing) {
        return faro_fail(FARO_ERR_STATE, "no fence was started");
    }
    /* Read first: a rank may leave as soon as its own fence has completed. */
    const bool had_lost = atomic_load(&bootstrap->num_lost) > 0;
    const faro_status_t status = bootstrap->ops->fence_test(bootstrap->module);
    bootstrap->is_fencing = status == FARO_ERR_AGAIN;
    if (status == FARO_OK) {
        return FARO_OK;
    }
    if (had_lost || (status != FARO_ERR_AGAIN && atomic_load(&bootstrap->num_lost) > 0)) {
        return faro_fail(FARO_ERR_PEER_LOST, "rank %d has died, or has left the job",
                         lost_at(bootstrap, 0));
    }
    if (status != FARO_ERR_AGAIN) {
        return status;
    }
    if (faro_now_ns() >= bootstrap->fence_deadline_ns) {
        return describe_timeout(bootstrap);
    }
    return faro_bootstrap_check_cancelled(bootstrap->user) == FARO_OK ? FARO_ERR_AGAIN
                                                                      : FARO_ERR_CANCELLED;
}

faro_status_t faro_bootstrap_fence(faro_bootstrap_t *bootstrap)
{
    faro_status_t status = faro_bootstrap_fence_start(bootstrap);
    if (status != FARO_OK) {
        return status;
    }
    while ((status = faro_bootstrap_fence_test(bootstrap)) == FARO_ERR_AGAIN) {
        (void)nanosleep(&(struct timespec){.tv_nsec = FENCE_NAP_NS}, NULL);
    }
    return status;
}

static void log_lost(faro_bootstrap_t *bootstrap, int peer)
{
    const size_t count = atomic_load(&bootstrap->num_lost);
    for (size_t i = 0; i < count; i++) {
        if (bootstrap->lost[i] == peer) {
            return;
        }
    }
    int *lost = realloc(bootstrap->lost, (count + 1) * sizeof *lost);
    if (lost == NULL) {
        faro_plugin_log(bootstrap->user, FARO_LOG_WARNING,
                        "rank %d has died, and there is no memory to record that", peer);
        return;
    }
    lost[count] = peer;
    bootstrap->lost = lost;
    atomic_store(&bootstrap->num_lost, count + 1);
}

void faro_bootstrap_report_lost(faro_bootstrap_t *bootstrap, int peer)
{
    (void)pthread_mutex_lock(&bootstrap->lost_lock);
    log_lost(bootstrap, peer);
    if (bootstrap->notify != NULL) {
        bootstrap->notify(bootstrap->notify_arg);
    }
    (void)pthread_mutex_unlock(&bootstrap->lost_lock);
}

bool faro_bootstrap_next_lost(faro_bootstrap_t *bootstrap, int *peer)
{
    if (FARO_LIKELY(atomic_load(&bootstrap->num_lost) == bootstrap->num_taken)) {
        return false;
    }
    *peer = lost_at(bootstrap, bootstrap->num_taken++);
    return true;
}

void faro_bootstrap_watch(faro_bootstrap_t *bootstrap, void (*notify)(void *arg), void *arg)
{
    (void)pthread_mutex_lock(&bootstrap->lost_lock);
    bootstrap->notify = notify;
    bootstrap->notify_arg = arg;
    (void)pthread_mutex_unlock(&bootstrap->lost_lock);
}

void faro_bootstrap_abort(faro_bootstrap_t *bootstrap, int exit_code, const char *reason)
{
    if (bootstrap->ops->abort != NULL) {
        bootstrap->ops->abort(bootstrap->module, exit_code, reason);
    }
}
