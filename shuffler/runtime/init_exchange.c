/*
 * Two allgathers tell every rank what it must know of the others:
 *
 *     rank info:  | memory, wishes | host \0 | CPU set \0 |
 *     outcome:    | status | text \0 | text \0 | ...
 *
 * The memory limit depends on the first, and the exchange is sized by that limit, so it starts
 * between the two. The texts of an outcome are the reason of a rank that has failed, or else its
 * warnings: hosts differ in their files and their environment.
 */
#include "shuffler/runtime/init_exchange.h"

#include "mca/bootstrap/base/base.h"
#include "mca/comm/base/base.h"
#include "opal/memory/memory.h"
#include "opal/topology/hosts.h"
#include "opal/topology/placement.h"
#include "opal/topology/topology.h"
#include "opal/util/log.h"

#include <stdlib.h>

typedef struct rank_info {
    /* The rank's memory limit or, with `is_shared`, what its host's ranks have between them. */
    uint64_t memory;
    uint64_t mappable; /* what its process can map for messages */
    uint32_t is_shared;
    /* The host has at least this many ranks, some of which may belong to no job of Faro's. */
    int32_t min_host_ranks;
    uint64_t wishes;
} rank_info_t;

/* A message that is being written. The stream remembers a failure until `allgather` closes it. */
typedef struct message {
    FILE *stream;
    char *bytes;
    size_t size;
} message_t;

static faro_status_t start_message(message_t *message, const void *head, size_t size)
{
    message->stream = open_memstream(&message->bytes, &message->size);
    if (message->stream == NULL) {
        return faro_fail_no_memory("what this rank tells the others");
    }
    (void)fwrite(head, size, 1, message->stream);
    return FARO_OK;
}

static void add_text(void *arg, const char *text)
{
    const message_t *message = arg;
    (void)fwrite(text, 1, strlen(text) + 1, message->stream);
}

/* Consumes the message. */
static faro_status_t allgather(const faro_context_t *ctx, message_t *message,
                               faro_gathered_t **gathered)
{
    const bool is_whole = ferror(message->stream) == 0;
    if (fclose(message->stream) != 0 || !is_whole || message->bytes == NULL) {
        free(message->bytes);
        return faro_fail_no_memory("what this rank tells the others");
    }
    const int64_t timeout_s = faro_bootstrap_config(ctx->mca)->timeout_s;
    const faro_status_t status = faro_comm_allgather_within(
        ctx->engine, message->bytes, message->size, timeout_s * 1000, gathered);
    free(message->bytes);
    if (status == FARO_ERR_TIMEOUT) {
        return faro_fail(status,
                         "gave up after %lld s (bootstrap_base_timeout): not every rank has been "
                         "heard from, so faro_init has probably failed on one",
                         (long long)timeout_s);
    }
    return status == FARO_OK ? status : faro_fail_while(status, "cannot meet the other ranks");
}

/* The texts of one rank's message, each of which ends with a zero. */
typedef struct texts {
    const char *first;
    const char *end;
} texts_t;

static const char *next_text(const char *text)
{
    return text + strlen(text) + 1;
}

/* False if the message is damaged. */
static bool read_message(const faro_gathered_t *gathered, int rank, void *head, size_t head_size,
                         texts_t *texts)
{
    const char *bytes = (const char *)gathered->data + gathered->offsets[rank];
    const size_t size = gathered->offsets[rank + 1] - gathered->offsets[rank];
    if (size < head_size || (size > head_size && bytes[size - 1] != '\0')) {
        return false;
    }
    memcpy(head, bytes, head_size);
    *texts = (texts_t){bytes + head_size, bytes + size};
    return true;
}

static faro_status_t fail_damaged(int rank)
{
    return faro_fail(FARO_ERR_CORRUPT, "what rank %d says of itself arrived damaged", rank);
}

/* Rank info. */

/* What the first allgather has brought, by rank. */
typedef struct job {
    rank_info_t *infos;
    const char **hosts;
    const char **cpus;
} job_t;

static faro_status_t gather_rank_info(const faro_context_t *ctx, faro_gathered_t **gathered)
{
    char host[FARO_HOST_ID_SIZE];
    faro_status_t status = faro_host_read_id(host);
    if (status != FARO_OK) {
        return status;
    }
    const rank_info_t info = {.memory = faro_memory_limit(ctx->services.buffers, FARO_MEMORY_HOST),
                              .mappable = faro_topology_mappable_memory(),
                              .is_shared = ctx->config.memory_limit == 0,
                              .min_host_ranks = ctx->services.host_ranks,
                              .wishes = faro_report_wishes(&ctx->config.statistics)};
    message_t message = {0};
    status = start_message(&message, &info, sizeof info);
    if (status != FARO_OK) {
        return status;
    }
    add_text(&message, host);
    add_text(&message, faro_placement_cpus(ctx->services.placement));
    return allgather(ctx, &message, gathered);
}

static faro_status_t read_rank_info(const faro_gathered_t *gathered, int size, const job_t *job)
{
    for (int rank = 0; rank < size; rank++) {
        texts_t texts;
        if (!read_message(gathered, rank, &job->infos[rank], sizeof job->infos[0], &texts) ||
            texts.first == texts.end || next_text(texts.first) == texts.end ||
            job->infos[rank].memory == 0) {
            return fail_damaged(rank);
        }
        job->hosts[rank] = texts.first;
        job->cpus[rank] = next_text(texts.first);
    }
    return FARO_OK;
}

static int count_host_ranks(const rank_info_t *info, int in_job)
{
    return in_job > info->min_host_ranks ? in_job : info->min_host_ranks;
}

static size_t limit_of(const rank_info_t *info, int host_ranks_in_job)
{
    return info->is_shared
               ? faro_min(info->memory / (size_t)count_host_ranks(info, host_ranks_in_job),
                          info->mappable)
               : info->memory;
}

/* Every rank works out every limit in the same way, so all find the same least one. */
static faro_status_t share_memory(faro_context_t *ctx, const rank_info_t *infos)
{
    faro_services_t *services = &ctx->services;
    const faro_host_map_t *map = services->hosts;
    int *host_sizes = calloc((size_t)map->num_hosts, sizeof host_sizes[0]);
    if (host_sizes == NULL) {
        return faro_fail_no_memory("the sizes of the hosts");
    }
    for (int rank = 0; rank < ctx->size; rank++) {
        host_sizes[map->host_of[rank]]++;
    }
    services->least_memory_limit = SIZE_MAX;
    for (int rank = 0; rank < ctx->size; rank++) {
        const size_t limit = limit_of(&infos[rank], host_sizes[map->host_of[rank]]);
        services->least_memory_limit = faro_min(services->least_memory_limit, limit);
    }
    free(host_sizes);
    services->host_ranks = count_host_ranks(&infos[ctx->rank], map->local_size);
    faro_memory_lower_limit(services->buffers, FARO_MEMORY_HOST,
                            limit_of(&infos[ctx->rank], map->local_size));
    return FARO_OK;
}

/* It reorders `cpus`. */
static faro_status_t place_among_neighbours(const faro_context_t *ctx, const char **cpus)
{
    const faro_host_map_t *map = ctx->services.hosts;
    for (int i = 0; cpus != NULL && i < map->local_size; i++) {
        cpus[i] = cpus[map->local_ranks[i]];
    }
    return faro_placement_set_neighbours(ctx->services.placement, (size_t)map->local_size,
                                         (size_t)map->local_rank, cpus);
}

static faro_status_t learn_job(faro_context_t *ctx, const faro_gathered_t *gathered,
                               const job_t *job, faro_report_plan_t *plan)
{
    faro_status_t status = read_rank_info(gathered, ctx->size, job);
    if (status != FARO_OK) {
        return status;
    }
    for (int rank = 0; rank < ctx->size; rank++) {
        faro_report_plan_add(plan, rank, (uint32_t)job->infos[rank].wishes);
    }
    status = faro_host_map_create(job->hosts, ctx->size, ctx->rank, &ctx->services.hosts);
    if (status != FARO_OK) {
        return status;
    }
    status = share_memory(ctx, job->infos);
    return status == FARO_OK ? place_among_neighbours(ctx, job->cpus) : status;
}

static faro_status_t learn_of_processes(faro_context_t *ctx, faro_report_plan_t *plan)
{
    faro_gathered_t *gathered;
    faro_status_t status = gather_rank_info(ctx, &gathered);
    if (status != FARO_OK) {
        return status;
    }
    const size_t size = (size_t)ctx->size;
    const job_t job = {calloc(size, sizeof job.infos[0]), calloc(size, sizeof job.hosts[0]),
                       calloc(size, sizeof job.cpus[0])};
    status = job.infos != NULL && job.hosts != NULL && job.cpus != NULL
                 ? learn_job(ctx, gathered, &job, plan)
                 : faro_fail_no_memory("what the other ranks tell");
    free(job.infos);
    free(job.hosts);
    free(job.cpus);
    faro_gathered_free(gathered);
    return status;
}

/* They are made one after another, and all are alike. */
static faro_status_t learn_of_threads(faro_context_t *ctx, faro_report_plan_t *plan)
{
    faro_services_t *services = &ctx->services;
    faro_report_plan_add(plan, 0, faro_report_wishes(&ctx->config.statistics));
    services->host_ranks *= ctx->size;
    services->least_memory_limit = faro_memory_limit(services->buffers, FARO_MEMORY_HOST);
    if (ctx->config.memory_limit == 0) {
        services->least_memory_limit =
            faro_min(services->least_memory_limit / (size_t)services->host_ranks,
                     faro_topology_mappable_memory() / (size_t)ctx->size);
        faro_memory_lower_limit(services->buffers, FARO_MEMORY_HOST, services->least_memory_limit);
    }
    const faro_status_t status = faro_host_map_create(NULL, ctx->size, ctx->rank, &services->hosts);
    return status == FARO_OK ? place_among_neighbours(ctx, NULL) : status;
}

faro_status_t faro_init_exchange_rank_info(faro_context_t *ctx, faro_report_plan_t *plan)
{
    /* No rank leaves the allgather before this one has come, so no range begins earlier. */
    *plan = (faro_report_plan_t){.zero_ns = faro_now_ns()};
    return faro_context_has_other_processes(ctx) ? learn_of_processes(ctx, plan)
                                                 : learn_of_threads(ctx, plan);
}

/* Outcomes. */

static faro_status_t gather_outcomes(const faro_context_t *ctx, int32_t own,
                                     faro_gathered_t **gathered)
{
    message_t message = {0};
    const faro_status_t status = start_message(&message, &own, sizeof own);
    if (status != FARO_OK) {
        return status;
    }
    if (own != FARO_OK) {
        add_text(&message, faro_error_message());
    } else {
        faro_mca_visit_warnings(ctx->mca, add_text, &message);
    }
    return allgather(ctx, &message, gathered);
}

/* Fails as the first rank that has failed. */
static faro_status_t check_outcomes(const faro_context_t *ctx, const faro_gathered_t *gathered)
{
    for (int rank = 0; rank < ctx->size; rank++) {
        int32_t status;
        texts_t reason;
        if (!read_message(gathered, rank, &status, sizeof status, &reason) || status > 0 ||
            (status < 0 && reason.first == reason.end)) {
            return fail_damaged(rank);
        }
        if (status != FARO_OK) {
            /* All end in order, or they would report only that they had lost one another. */
            (void)ctx->engine->finalize(ctx->engine);
            return faro_fail((faro_status_t)status, "faro_init failed on rank %d: %s", rank,
                             reason.first);
        }
    }
    return FARO_OK;
}

/* After check_outcomes. */
static texts_t warnings_of(const faro_gathered_t *gathered, int rank)
{
    int32_t status;
    texts_t warnings = {0};
    (void)read_message(gathered, rank, &status, sizeof status, &warnings);
    return warnings;
}

static bool is_first_of_its_kind(const faro_gathered_t *gathered, const char *warning)
{
    for (int rank = 0;; rank++) {
        const texts_t warnings = warnings_of(gathered, rank);
        for (const char *text = warnings.first; text < warnings.end; text = next_text(text)) {
            if (strcmp(text, warning) == 0) {
                return text == warning;
            }
        }
    }
}

/* Each once, however many ranks have it. */
static void print_warnings(const faro_gathered_t *gathered, int size)
{
    for (int rank = 0; rank < size; rank++) {
        const texts_t warnings = warnings_of(gathered, rank);
        for (const char *text = warnings.first; text < warnings.end; text = next_text(text)) {
            if (is_first_of_its_kind(gathered, text)) {
                faro_log(&(faro_services_t){.rank = rank}, "warning", "%s", text);
            }
        }
    }
}

static faro_status_t agree_on_outcome(const faro_context_t *ctx, faro_status_t own)
{
    faro_gathered_t *gathered;
    faro_status_t status = gather_outcomes(ctx, own, &gathered);
    if (status != FARO_OK) {
        return status;
    }
    status = check_outcomes(ctx, gathered);
    if (status == FARO_OK && ctx->rank == 0) {
        print_warnings(gathered, ctx->size);
    }
    faro_gathered_free(gathered);
    return status;
}

faro_status_t faro_init_exchange_outcome(const faro_context_t *ctx, faro_status_t own)
{
    if (!faro_context_has_other_processes(ctx)) {
        if (own == FARO_OK && ctx->rank == 0) {
            faro_mca_print_warnings(ctx->mca);
        }
        return own;
    }
    /* A rank that has failed itself gets its own failure. */
    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, own);
    faro_failure_keep_first(&failure, agree_on_outcome(ctx, own));
    return faro_failure_raise(&failure);
}
