/* Starting and ending PMIx, its job events, and taking turns at its fence. */
#include "client.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* Held across PMIx's blocking calls, so PMIx's own thread never takes it. */
static pthread_mutex_t life_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    unsigned members;
    unsigned next_serial;
    size_t event_handler;
    pid_t owner; /* the process that has started the client, or 0 while it is not running */
    bool is_exiting;
    bool follows_mpi;
} life;

/* Shared with PMIx's thread, and never held across a call into PMIx. */
static pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    pmix_proc_t self;
    int size;
    faro_pmix_member_t *members;
    /* Kept for those that would join later, whose fence could never complete. */
    bool has_lost;
    int last_lost;
    /* PMIx tells fences apart only by who takes part, so a process runs one at a time. Its member
     * is NULL if that has left meanwhile. */
    bool is_fencing;
    faro_pmix_member_t *fencing_member;
    faro_pmix_history_t history;
} shared;

static atomic_bool may_be_out_of_step;

static void report_lost(const pmix_proc_t *proc)
{
    (void)pthread_mutex_lock(&shared_lock);
    if (strncmp(proc->nspace, shared.self.nspace, PMIX_MAX_NSLEN) == 0 &&
        proc->rank < (pmix_rank_t)shared.size && proc->rank != shared.self.rank) {
        shared.has_lost = true;
        shared.last_lost = (int)proc->rank;
        for (faro_pmix_member_t *member = shared.members; member != NULL; member = member->next) {
            faro_bootstrap_report_lost(member->bootstrap, (int)proc->rank);
        }
    }
    (void)pthread_mutex_unlock(&shared_lock);
}

static void on_death(size_t handler, pmix_status_t code, const pmix_proc_t *source,
                     pmix_info_t info[], size_t num_info, pmix_info_t results[], size_t num_results,
                     pmix_event_notification_cbfunc_fn_t done, void *done_arg)
{
    (void)handler;
    (void)code;
    (void)source;
    (void)results;
    (void)num_results;
    for (size_t i = 0; i < num_info; i++) {
        if (strcmp(info[i].key, PMIX_EVENT_AFFECTED_PROC) == 0 && info[i].value.type == PMIX_PROC) {
            report_lost(info[i].value.data.proc);
        }
    }
    if (done != NULL) {
        /* The program's own handlers are still due to see the event. */
        done(PMIX_EVENT_NO_ACTION_TAKEN, NULL, 0, NULL, NULL, done_arg);
    }
}

/* PRRTE tells only the handlers that name these codes, never a default one. */
static faro_status_t listen_for_deaths(void)
{
    pmix_status_t codes[] = {PMIX_ERR_PROC_ABORTED_BY_SIG, PMIX_ERR_PROC_TERM_WO_SYNC,
                             PMIX_ERR_PROC_KILLED_BY_CMD, PMIX_ERR_EXIT_NONZERO_TERM};
    const pmix_status_t handler = PMIx_Register_event_handler(codes, sizeof codes / sizeof codes[0],
                                                              NULL, 0, on_death, NULL, NULL);
    if (handler < 0) {
        return faro_pmix_fail(handler, "PMIx_Register_event_handler");
    }
    life.event_handler = (size_t)handler;
    return FARO_OK;
}

static faro_status_t learn_job(const pmix_proc_t *self)
{
    pmix_proc_t job = *self;
    job.rank = PMIX_RANK_WILDCARD;
    pmix_value_t *value;
    const pmix_status_t code = PMIx_Get(&job, PMIX_JOB_SIZE, NULL, 0, &value);
    if (code != PMIX_SUCCESS) {
        return faro_pmix_fail(code, "PMIx_Get of the job's size");
    }
    const uint32_t size = value->type == PMIX_UINT32 ? value->data.uint32 : 0;
    PMIX_VALUE_RELEASE(value);
    if (size > INT_MAX || self->rank >= size) {
        return faro_fail(FARO_ERR_TRANSPORT, "the launcher says that this is rank %u of %u",
                         self->rank, size);
    }
    (void)pthread_mutex_lock(&shared_lock);
    shared.self = *self;
    shared.size = (int)size;
    (void)pthread_mutex_unlock(&shared_lock);
    return FARO_OK;
}

static faro_status_t start_client(void)
{
    pmix_proc_t self;
    const pmix_status_t code = PMIx_Init(&self, NULL, 0);
    if (code != PMIX_SUCCESS) {
        /* Without its server PMIx would go on as a job of one, which would be silently wrong. */
        if (code == PMIX_ERR_UNREACH) {
            (void)PMIx_Finalize(NULL, 0);
        }
        return faro_fail(FARO_ERR_TRANSPORT, "PMIx_Init cannot reach the launcher: %s",
                         PMIx_Error_string(code));
    }
    const faro_status_t status = learn_job(&self);
    if (status != FARO_OK) {
        (void)PMIx_Finalize(NULL, 0);
    }
    return status;
}

/* An MPI was a client of the same server. It is found by its file, since the program or comm/mpi
 * may have loaded it privately. */
static bool has_mpi_ended(void)
{
    static const char *const libraries[] = {"libmpi.so.40", "libmpi.so.12", "libmpich.so.12"};
    int has_ended = 0;
    for (size_t i = 0; i < sizeof libraries / sizeof libraries[0] && !has_ended; i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        if (library == NULL) {
            continue;
        }
        int (*finalized)(int *flag);
        *(void **)&finalized = dlsym(library, "MPI_Finalized");
        if (finalized != NULL) {
            (void)finalized(&has_ended); /* it may be called at any time */
        }
        (void)dlclose(library);
    }
    return has_ended != 0;
}

static void add_member(faro_pmix_member_t *member, faro_bootstrap_t *bootstrap)
{
    (void)pthread_mutex_lock(&shared_lock);
    *member = (faro_pmix_member_t){.self = shared.self,
                                   .size = shared.size,
                                   .serial = life.next_serial++,
                                   .follows_mpi = life.follows_mpi,
                                   .next = shared.members,
                                   .bootstrap = bootstrap,
                                   .fence_state = FARO_PMIX_FENCE_DONE};
    shared.members = member;
    (void)pthread_mutex_unlock(&shared_lock);
}

static void remove_member(const faro_pmix_member_t *member)
{
    (void)pthread_mutex_lock(&shared_lock);
    faro_pmix_member_t **link = &shared.members;
    while (*link != member) {
        link = &(*link)->next;
    }
    *link = member->next;
    (void)pthread_mutex_unlock(&shared_lock);
}

/* PMIx counts its users, so the program's own MPI keeps it alive. A failure here means that the
 * launcher has gone, and leaves nothing to undo. */
static void stop_client_if_due(void)
{
    if (life.is_exiting && life.members == 0 && life.owner == getpid()) {
        (void)PMIx_Deregister_event_handler(life.event_handler, NULL, NULL);
        (void)PMIx_Finalize(NULL, 0);
        life.owner = 0;
    }
}

/* The client lasts as long as the process. A PMIx 4 server answers a client's finalize before it
 * takes note of it, and counts one that hangs up in between as dead. Once it has so counted all the
 * ranks of a host, no fence completes any more.
 *
 * A process that exits with a context open does not end PMIx, so the launcher sees it fail. */
static void stop_at_exit(void)
{
    if (pthread_mutex_trylock(&life_lock) == 0) {
        life.is_exiting = true;
        stop_client_if_due();
        (void)pthread_mutex_unlock(&life_lock);
    }
}

/* The member is listed before the handler is registered, which replays the deaths so far. */
static faro_status_t join_first(faro_pmix_member_t *member, faro_bootstrap_t *bootstrap)
{
    if (atexit(stop_at_exit) != 0) {
        return faro_fail_no_memory("ending PMIx at exit");
    }
    faro_status_t status = start_client();
    if (status != FARO_OK) {
        return status;
    }
    if (has_mpi_ended()) {
        life.follows_mpi = true;
        atomic_store(&may_be_out_of_step, true);
    }
    add_member(member, bootstrap);
    status = listen_for_deaths();
    if (status != FARO_OK) {
        remove_member(member);
        (void)PMIx_Finalize(NULL, 0);
        return status;
    }
    life.owner = getpid();
    return FARO_OK;
}

static faro_status_t check_job_is_whole(void)
{
    (void)pthread_mutex_lock(&shared_lock);
    const bool has_lost = shared.has_lost;
    const int rank = shared.last_lost;
    (void)pthread_mutex_unlock(&shared_lock);
    return has_lost ? faro_fail(FARO_ERR_PEER_LOST, "the launcher says that rank %d has died", rank)
                    : FARO_OK;
}

faro_status_t faro_pmix_join(faro_pmix_member_t *member, faro_bootstrap_t *bootstrap)
{
    faro_status_t status = check_job_is_whole();
    if (status != FARO_OK) {
        return status;
    }
    (void)pthread_mutex_lock(&life_lock);
    if (life.owner == 0) {
        status = join_first(member, bootstrap);
    } else {
        add_member(member, bootstrap);
    }
    life.members += status == FARO_OK;
    (void)pthread_mutex_unlock(&life_lock);
    return status;
}

void faro_pmix_leave(faro_pmix_member_t *member, bool has_closing_fence)
{
    (void)pthread_mutex_lock(&life_lock);
    faro_pmix_fence_give_up(member);
    remove_member(member);
    if (!has_closing_fence) {
        atomic_store(&may_be_out_of_step, true);
    }
    life.members--;
    stop_client_if_due();
    (void)pthread_mutex_unlock(&life_lock);
}

faro_pmix_history_t faro_pmix_history(void)
{
    (void)pthread_mutex_lock(&shared_lock);
    faro_pmix_history_t history = shared.history;
    history.is_running = shared.is_fencing;
    (void)pthread_mutex_unlock(&shared_lock);
    return history;
}

bool faro_pmix_take_upset(void)
{
    return atomic_exchange(&may_be_out_of_step, false);
}

static void end_fence(pmix_status_t code, void *unused)
{
    (void)unused;
    (void)pthread_mutex_lock(&shared_lock);
    if (shared.fencing_member != NULL) {
        shared.fencing_member->fence_state = FARO_PMIX_FENCE_DONE;
        shared.fencing_member->fence_status = code;
    }
    shared.is_fencing = false;
    shared.fencing_member = NULL;
    (void)pthread_mutex_unlock(&shared_lock);
}

/* Once the server has counted a rank as dead (see stop_at_exit), a fence of the whole job ends one
 * rank short. One that lists the ranks does not. */
static pmix_status_t start_fence(const faro_pmix_member_t *member)
{
    static const pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                                        .value = {.type = PMIX_BOOL, .data.flag = true}};
    const size_t count = member->follows_mpi ? (size_t)member->size : 0;
    pmix_proc_t *ranks = NULL;
    if (count > 0 && (ranks = malloc(count * sizeof ranks[0])) == NULL) {
        return PMIX_ERR_NOMEM;
    }
    for (size_t i = 0; i < count; i++) {
        ranks[i] = member->self;
        ranks[i].rank = (pmix_rank_t)i;
    }
    const pmix_status_t code = PMIx_Fence_nb(ranks, count, member->fence_collects ? &collect : NULL,
                                             member->fence_collects ? 1 : 0, end_fence, NULL);
    free(ranks); /* the call has packed them */
    return code;
}

static void fence_if_free(faro_pmix_member_t *member)
{
    (void)pthread_mutex_lock(&shared_lock);
    const bool is_its_turn = member->fence_state == FARO_PMIX_FENCE_WAITING && !shared.is_fencing;
    if (is_its_turn) {
        member->fence_state = FARO_PMIX_FENCE_RUNNING;
        shared.is_fencing = true;
        shared.fencing_member = member;
        shared.history.num_fences++;
        shared.history.collects = member->fence_collects;
    }
    (void)pthread_mutex_unlock(&shared_lock);
    if (!is_its_turn) {
        return;
    }
    const pmix_status_t code = start_fence(member);
    if (code != PMIX_SUCCESS) {
        end_fence(code == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : code, NULL);
    }
}

void faro_pmix_fence_start(faro_pmix_member_t *member, bool collects)
{
    (void)pthread_mutex_lock(&shared_lock);
    member->fence_state = FARO_PMIX_FENCE_WAITING;
    member->fence_collects = collects;
    (void)pthread_mutex_unlock(&shared_lock);
    fence_if_free(member);
}

faro_status_t faro_pmix_fence_test(faro_pmix_member_t *member)
{
    fence_if_free(member);
    (void)pthread_mutex_lock(&shared_lock);
    const bool is_done = member->fence_state == FARO_PMIX_FENCE_DONE;
    const pmix_status_t code = member->fence_status;
    (void)pthread_mutex_unlock(&shared_lock);
    if (!is_done) {
        return FARO_ERR_AGAIN;
    }
    return code == PMIX_SUCCESS ? FARO_OK : faro_pmix_fail(code, "PMIx_Fence_nb");
}

void faro_pmix_fence_give_up(faro_pmix_member_t *member)
{
    (void)pthread_mutex_lock(&shared_lock);
    member->fence_state = FARO_PMIX_FENCE_DONE;
    if (shared.fencing_member == member) {
        shared.fencing_member = NULL;
    }
    (void)pthread_mutex_unlock(&shared_lock);
}
