/* bootstrap/pmix: the descriptor, and one context's keys in the launcher's store. */
#include "client.h"

#include <stdio.h>
#include <stdlib.h>

/* How long a peer has to commit a key that no fence has brought. */
enum { GET_TIMEOUT_S = 2 };

/* Its value is the rank's history of fences. No caller's key is empty. */
static const char presence_key[] = "";

/* A module's first fence may pass through all of these. */
typedef enum fence_stage { AWAITING_PEERS, CATCHING_UP, FENCING } fence_stage_t;

typedef struct module {
    faro_pmix_member_t member;
    bool has_uncommitted;
    bool has_collected;  /* the last fence has completed */
    unsigned num_fences; /* that the caller has started */
    fence_stage_t stage;
    int num_back;
    faro_pmix_history_t longest; /* among the peers that are back, and still in a fence */
    pmix_value_t *last_value;
} module_t;

static void make_key(const module_t *module, const char *key, pmix_key_t private_key)
{
    (void)snprintf(private_key, sizeof(pmix_key_t), "faro.%u.%s", module->member.serial, key);
}

static void drop_last_value(module_t *module)
{
    if (module->last_value != NULL) {
        PMIX_VALUE_RELEASE(module->last_value);
        module->last_value = NULL;
    }
}

static faro_status_t module_init(faro_plugin_t *plugin, faro_bootstrap_t *bootstrap,
                                 faro_bootstrap_info_t *info, void **result)
{
    module_t *module = calloc(1, sizeof *module);
    if (module == NULL) {
        return faro_fail_no_memory("bootstrap/pmix");
    }
    const faro_status_t status = faro_pmix_join(&module->member, bootstrap);
    if (status != FARO_OK) {
        free(module);
        return status;
    }
    info->rank = (int)module->member.self.rank;
    info->size = module->member.size;
    faro_plugin_log(plugin, FARO_LOG_STEP, "rank %d of %d, with %s", info->rank, info->size,
                    PMIx_Get_version());
    *result = module;
    return FARO_OK;
}

static void module_finalize(void *arg)
{
    module_t *module = arg;
    drop_last_value(module);
    faro_pmix_leave(&module->member, module->has_collected && module->num_fences > 1);
    free(module);
}

/* A zero byte is added, since PMIx does not carry an empty value. */
static faro_status_t module_put(void *arg, const char *key, const void *value, size_t size)
{
    module_t *module = arg;
    char *bytes = size < SIZE_MAX ? calloc(1, size + 1) : NULL;
    if (bytes == NULL) {
        return faro_fail_no_memory("a bootstrap value");
    }
    if (size > 0) {
        memcpy(bytes, value, size);
    }
    pmix_key_t private_key;
    make_key(module, key, private_key);
    pmix_value_t object = {.type = PMIX_BYTE_OBJECT, .data.bo = {bytes, size + 1}};
    const pmix_status_t code = PMIx_Put(PMIX_GLOBAL, private_key, &object);
    free(bytes);
    module->has_uncommitted = true;
    return code == PMIX_SUCCESS ? FARO_OK : faro_pmix_fail(code, "PMIx_Put");
}

/* With `at_once`, the launcher answers from what this host has. */
static pmix_status_t fetch(module_t *module, int peer, const char *key, bool at_once)
{
    static const pmix_info_t directives[] = {
        {.key = PMIX_TIMEOUT, .value = {.type = PMIX_INT, .data.integer = GET_TIMEOUT_S}},
        {.key = PMIX_IMMEDIATE, .value = {.type = PMIX_BOOL, .data.flag = true}}};
    pmix_proc_t proc = module->member.self;
    proc.rank = (pmix_rank_t)peer;
    pmix_key_t private_key;
    make_key(module, key, private_key);

    drop_last_value(module);
    pmix_value_t *found = NULL;
    const pmix_status_t code = PMIx_Get(&proc, private_key, directives, at_once ? 2 : 1, &found);
    module->last_value = code == PMIX_SUCCESS ? found : NULL;
    return code == PMIX_ERR_TIMEOUT ? PMIX_ERR_NOT_FOUND : code;
}

static bool is_on_this_host(const module_t *module, int peer)
{
    pmix_proc_t job = module->member.self;
    job.rank = PMIX_RANK_WILDCARD;
    pmix_value_t *ranks;
    if (PMIx_Get(&job, PMIX_LOCAL_PEERS, NULL, 0, &ranks) != PMIX_SUCCESS) {
        return false;
    }
    bool is_found = false;
    const char *at = ranks->type == PMIX_STRING ? ranks->data.string : NULL;
    while (at != NULL && !is_found) {
        is_found = strtol(at, NULL, 10) == peer;
        at = strchr(at, ',');
        at = at != NULL ? at + 1 : NULL;
    }
    PMIX_VALUE_RELEASE(ranks);
    return is_found;
}

/* Open MPI 4's mpirun answers at once for every host. PRRTE does only for its own. */
static bool is_miss_final(const module_t *module, int peer)
{
    return (getenv("OMPI_COMM_WORLD_SIZE") != NULL && getenv("PRTE_LAUNCHED") == NULL) ||
           is_on_this_host(module, peer);
}

/* A fence has collected all that was put. Not waiting for more lets us name a peer that is in
 * MPI_Init before that peer fails, and the launcher ends us. */
static faro_status_t module_get(void *arg, int peer, const char *key, const void **value,
                                size_t *size)
{
    module_t *module = arg;
    pmix_status_t code = fetch(module, peer, key, module->has_collected);
    if (code == PMIX_ERR_NOT_FOUND && module->has_collected && !is_miss_final(module, peer)) {
        code = fetch(module, peer, key, false);
    }
    if (code == PMIX_ERR_NOT_FOUND) {
        return FARO_ERR_NOT_FOUND;
    }
    if (code != PMIX_SUCCESS) {
        return faro_fail(FARO_ERR_TRANSPORT, "PMIx_Get of '%s' from rank %d failed: %s", key, peer,
                         PMIx_Error_string(code));
    }
    const pmix_value_t *found = module->last_value;
    if (found->type != PMIX_BYTE_OBJECT || found->data.bo.size == 0) {
        return faro_fail(FARO_ERR_CORRUPT, "the key '%s' of rank %d does not hold bytes", key,
                         peer);
    }
    *value = found->data.bo.bytes;
    *size = found->data.bo.size - 1;
    return FARO_OK;
}

static void take_history(module_t *module, const pmix_value_t *value)
{
    faro_pmix_history_t history;
    if (value == NULL || value->type != PMIX_BYTE_OBJECT || value->data.bo.size < sizeof history) {
        return;
    }
    memcpy(&history, value->data.bo.bytes, sizeof history);
    if (history.is_running != 0 && history.num_fences > module->longest.num_fences) {
        module->longest = history;
    }
}

static bool are_peers_back(module_t *module)
{
    while (module->num_back < module->member.size) {
        if (fetch(module, module->num_back, presence_key, false) == PMIX_ERR_NOT_FOUND) {
            return false;
        }
        take_history(module, module->last_value);
        module->num_back++;
    }
    return true;
}

/* PMIx pairs fences by their order alone, and two things upset that order. In both cases a module
 * holds its first fence until it has seen the presence key of each peer.
 *
 *  - When a client hangs up, even in good order, its server drops it from every fence under way.
 *    After a restart each peer must be on its new connection.
 *  - When a context fails as it ends, some ranks may have started its closing fence, which cannot
 *    be taken back. The others have to make up for it. */
static bool must_await_peers(const module_t *module)
{
    return module->num_fences == 0 && (module->member.is_restart || module->member.follows_failure);
}

static faro_status_t module_fence_start(void *arg)
{
    module_t *module = arg;
    if (module->num_fences == 0) {
        const faro_pmix_history_t history = faro_pmix_history();
        const faro_status_t status = module_put(module, presence_key, &history, sizeof history);
        if (status != FARO_OK) {
            return status;
        }
    }
    if (module->has_uncommitted) {
        const pmix_status_t code = PMIx_Commit();
        if (code != PMIX_SUCCESS) {
            return faro_pmix_fail(code, "PMIx_Commit");
        }
        module->has_uncommitted = false;
    }
    module->stage = must_await_peers(module) ? AWAITING_PEERS : FENCING;
    module->has_collected = false;
    module->num_fences++;
    if (module->stage == FENCING) {
        faro_pmix_fence_start(&module->member, true);
    }
    return FARO_OK;
}

static faro_status_t module_barrier_start(void *arg)
{
    module_t *module = arg;
    if (!module->has_collected) {
        return module_fence_start(module);
    }
    module->num_fences++;
    faro_pmix_fence_start(&module->member, false);
    return FARO_OK;
}

/* Starts the module's own fence, unless a peer still waits in an earlier one. */
static void start_next_fence(module_t *module)
{
    const bool is_behind = faro_pmix_history().num_fences < module->longest.num_fences;
    module->stage = is_behind ? CATCHING_UP : FENCING;
    faro_pmix_fence_start(&module->member, !is_behind || module->longest.collects != 0);
}

static faro_status_t module_fence_test(void *arg)
{
    module_t *module = arg;
    if (module->stage == AWAITING_PEERS) {
        if (!are_peers_back(module)) {
            return FARO_ERR_AGAIN;
        }
        start_next_fence(module);
    }
    const faro_status_t status = faro_pmix_fence_test(&module->member);
    if (status == FARO_OK && module->stage == CATCHING_UP) {
        start_next_fence(module);
        return FARO_ERR_AGAIN;
    }
    module->has_collected = status == FARO_OK;
    return status;
}

static void module_abort(void *module, int exit_code, const char *reason)
{
    (void)module;
    /* If the launcher refuses, the caller's own exit ends the job. */
    (void)PMIx_Abort(exit_code, reason != NULL ? reason : "faro_abort", NULL, 0);
}

static faro_status_t component_query(faro_plugin_t *plugin, int *priority)
{
    (void)plugin;
    (void)priority;
    faro_launcher_t launcher;
    if (!faro_launcher_detect(&launcher)) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "no launcher");
    }
    if (getenv("PMIX_RANK") == NULL) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED,
                         "%s offers no PMIx server: use mpirun, prterun or `srun --mpi=pmix`",
                         launcher.name);
    }
    return FARO_OK;
}

static const faro_bootstrap_ops_t ops = {
    .struct_size = sizeof ops,
    .init = module_init,
    .finalize = module_finalize,
    .put = module_put,
    .get = module_get,
    .fence_start = module_fence_start,
    .fence_test = module_fence_test,
    .abort = module_abort,
    .barrier_start = module_barrier_start,
};

FARO_API const faro_component_t faro_mca_bootstrap_pmix_component = {
    FARO_BOOTSTRAP_COMPONENT,
    .name = "pmix",
    .ops = &ops,
    .version = FARO_VERSION,
    .description = "The launcher's PMIx server",
    .priority = 50,
    .query = component_query,
};
