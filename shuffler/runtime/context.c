/* The context: building the layers from the bottom up, and taking them down again. */
#include "shuffler/runtime/context.h"

#include "mca/accelerator/base/base.h"
#include "mca/bootstrap/base/base.h"
#include "mca/comm/base/base.h"
#include "mca/mpe/base/base.h"
#include "opal/memory/disk.h"
#include "opal/memory/memory.h"
#include "opal/topology/placement.h"
#include "opal/topology/topology.h"
#include "opal/util/log.h"
#include "shuffler/device/device.h"
#include "shuffler/report/report.h"
#include "shuffler/runtime/init_exchange.h"

#include <faro/collective.h>
#include <faro/comm_plugin.h>
#include <faro/hosts.h>

#include <stdlib.h>
#include <unistd.h>

static faro_status_t check_context(const faro_context_t *ctx)
{
    return ctx != NULL ? FARO_OK : faro_fail(FARO_ERR_INVALID, "the context is NULL");
}

static void on_events_fired(void *arg)
{
    faro_context_t *ctx = arg;
    pthread_mutex_lock(&ctx->lock);
    FARO_LIST_FOR_EACH (link, &ctx->dependents) {
        faro_dependent_t *dependent = FARO_CONTAINER_OF(link, faro_dependent_t, link);
        if (atomic_exchange(&dependent->awaits_event, false)) {
            faro_loop_schedule(ctx->services.loop, dependent->task);
        }
    }
    pthread_mutex_unlock(&ctx->lock);
}

static void on_accelerator_started(void *arg, const char *name)
{
    faro_context_t *ctx = arg;
    faro_text_append(ctx->components_with_device, sizeof ctx->components_with_device, "%s, %s",
                     ctx->components, name);
    faro_device_notice_send(&ctx->device_notice);
    faro_loans_admit(ctx->loans, ctx->rank);
}

static bool engine_exposes(void *arg, faro_memory_kind_t kind)
{
    const faro_context_t *ctx = arg;
    return faro_context_has_other_processes(ctx) &&
           (kind != FARO_MEMORY_DEVICE || (ctx->engine->attributes(ctx->engine)->capabilities &
                                           FARO_COMM_CAP_DEVICE_MEMORY) != 0);
}

static faro_status_t create_services(faro_context_t *ctx)
{
    size_t limit = ctx->config.memory_limit;
    if (limit == 0) {
        limit = faro_topology_default_memory(); /* until the host's ranks are known */
    }
    const size_t device_limit = ctx->config.device_memory_limit;
    faro_status_t status = faro_config_place(&ctx->config, ctx->mca, &ctx->services.placement);
    if (status == FARO_OK) {
        status = faro_loop_create(&ctx->services.loop);
    }
    if (status == FARO_OK) {
        faro_loop_place_thread(ctx->services.loop, ctx->services.placement);
        const faro_memory_waiter_t waiter = FARO_LOOP_WAITER(ctx->services.loop);
        status = faro_memory_create(waiter, limit, device_limit, &ctx->services.buffers);
    }
    if (status == FARO_OK) {
        faro_memory_place(ctx->services.buffers, ctx->services.placement);
        status = faro_disk_create(ctx->config.spill_dir, &ctx->services.disk);
    }
    if (status == FARO_OK) {
        status = faro_spiller_create(&ctx->services, &faro_device_ops, &ctx->spiller);
    }
    if (status == FARO_OK) {
        const faro_accelerator_config_t config = {.has_memory_limit = device_limit > 0,
                                                  .on_fired = on_events_fired,
                                                  .on_started = on_accelerator_started,
                                                  .exposes = engine_exposes,
                                                  .arg = ctx};
        status = faro_accelerator_create(ctx->mca, &config, &ctx->services.accelerator);
    }
    return status;
}

static faro_status_t create_upper_layers(faro_context_t *ctx, const faro_report_plan_t *plan)
{
    faro_status_t status = faro_mpe_create(ctx->mca, ctx->engine, &ctx->exchange);
    if (status != FARO_OK) {
        return status;
    }
    status = faro_mpe_start(ctx->exchange, ctx->mca);
    if (status != FARO_OK) {
        return status;
    }
    status = faro_device_notice_init(&ctx->device_notice, &ctx->services, ctx->engine);
    if (status != FARO_OK) {
        return status;
    }
    faro_text_append(ctx->components, sizeof ctx->components, "%s",
                     ctx->engine->attributes(ctx->engine)->component);
    faro_mpe_append_components(ctx->exchange, sizeof ctx->components, ctx->components);
    const faro_reporter_t reporter = {.config = &ctx->config.statistics,
                                      .services = &ctx->services,
                                      .engine = ctx->engine,
                                      .rank = ctx->rank,
                                      .size = ctx->size};
    status = faro_report_create(&reporter, plan, &ctx->report);
    ctx->meter = faro_report_meter(ctx->report);
    return status;
}

static faro_status_t create_layers(faro_context_t *ctx)
{
    const faro_joining_t *joining = ctx->services.joining;
    faro_status_t status = faro_comm_create(ctx->mca, &ctx->engine);
    ctx->services.adopt_kind = NULL;
    ctx->services.adopt = NULL;
    ctx->services.joining = NULL;
    if (status != FARO_OK) {
        return status;
    }
    if (joining->ticket != NULL && !joining->has_joined) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "%s uses no bootstrap, so it cannot take a ticket",
                         ctx->engine->attributes(ctx->engine)->component);
    }
    ctx->rank = ctx->engine->rank(ctx->engine);
    ctx->size = ctx->engine->size(ctx->engine);
    if (ctx->size > FARO_MAX_RANKS) {
        return faro_fail(FARO_ERR_LIMIT, "a job can have %d ranks, not %d", FARO_MAX_RANKS,
                         ctx->size);
    }
    faro_report_plan_t plan;
    status = faro_init_exchange_rank_info(ctx, &plan);
    if (status != FARO_OK) {
        return status;
    }
    return faro_init_exchange_outcome(ctx, create_upper_layers(ctx, &plan));
}

/* Undoes a context that could not be made, and keeps the message that says why. */
static faro_status_t give_up(faro_context_t *ctx, faro_status_t status)
{
    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, status);
    ctx->services.joining = NULL;
    if (ctx->engine != NULL) {
        char cause[FARO_COMM_PARTING_SIZE] = "";
        faro_text_append(cause, sizeof cause, "faro_init: %s", faro_status_string(status));
        faro_comm_depart(ctx->engine, cause);
    }
    (void)faro_context_destroy(ctx);
    return faro_failure_raise(&failure);
}

faro_status_t faro_context_create(const faro_options_t *options, const faro_origin_t *origin,
                                  faro_context_t **ctx)
{
    faro_options_t given = {0};
    if (options != NULL) {
        faro_copy_sized(&given, sizeof given, options);
    }
    const faro_status_t taken = faro_launcher_take_rank();
    if (taken != FARO_OK) {
        return taken;
    }
    faro_context_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("a context");
    }
    faro_launcher_t launcher = {.rank = -1, .local_size = 1, .local_rank = -1};
    const bool is_launched = faro_launcher_detect(&launcher);
    const faro_adopt_threads_t *threads = origin->threads;
    const bool is_thread = threads != NULL && !(origin->threads_are_optional && is_launched);
    const int process_rank = origin->ticket != NULL ? origin->rank : launcher.rank;
    faro_joining_t joining = {.ticket = origin->ticket,
                              .rank = origin->rank,
                              .is_cancelled = given.is_cancelled,
                              .cancel_arg = given.cancel_arg};
    *self = (faro_context_t){
        .services = {.rank = is_thread ? threads->rank : process_rank,
                     .adopt_kind = threads != NULL ? FARO_ADOPT_THREADS : given.adopt_kind,
                     .adopt = threads != NULL ? threads : given.adopt,
                     .adopt_optional = origin->threads_are_optional,
                     .joining = &joining},
        .lock = PTHREAD_MUTEX_INITIALIZER};
    faro_list_init(&self->dependents);
    self->services.host_ranks = launcher.local_size > 0 ? launcher.local_size : 1;

    faro_status_t status = faro_config_load(&self->services, options, &self->config, &self->mca);
    if (status == FARO_OK) {
        status = create_services(self);
    }
    if (status == FARO_OK) {
        /* Threads have no transport, and one that is adopted has started already. */
        if (!is_thread && given.adopt_kind == NULL) {
            faro_accelerator_prepare(self->services.accelerator, launcher.local_rank);
        }
        status = create_layers(self);
    }
    if (status != FARO_OK) {
        return give_up(self, status);
    }
    *ctx = self;
    return FARO_OK;
}

static void free_context(void *arg)
{
    faro_context_t *ctx = arg;
    faro_accelerator_destroy(ctx->services.accelerator);
    faro_mca_destroy(ctx->mca);
    faro_report_destroy(ctx->report);
    faro_disk_destroy(ctx->services.disk);
    faro_spiller_destroy(ctx->spiller);
    faro_loop_destroy(ctx->services.loop);
    faro_placement_destroy(ctx->services.placement);
    free(ctx->services.hosts);
    free(ctx);
}

faro_status_t faro_context_destroy(faro_context_t *ctx)
{
    if (ctx->exchange != NULL) {
        faro_mpe_destroy(ctx->exchange);
    }
    const faro_status_t status = ctx->engine != NULL ? faro_comm_destroy(ctx->engine) : FARO_OK;
    faro_accelerator_drain(ctx->services.accelerator);
    faro_loans_release(ctx->loans);
    if (ctx->services.buffers != NULL) {
        faro_memory_close(ctx->services.buffers, free_context, ctx);
    } else {
        free_context(ctx);
    }
    return status;
}

faro_status_t faro_init(const faro_options_t *options, faro_context_t **ctx)
{
    if (ctx == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the place for the context is NULL");
    }
    return faro_context_create(options, &(faro_origin_t){0}, ctx);
}

faro_status_t faro_init_adopting(const faro_options_t *options, const char *adopt_kind,
                                 const void *adopt, faro_context_t **ctx)
{
    faro_options_t adopting = FARO_OPTIONS_INIT;
    if (options != NULL) {
        faro_copy_sized(&adopting, sizeof adopting, options);
    }
    /* Options with no size stay so, and are refused. */
    adopting.struct_size = adopting.struct_size < sizeof(size_t) ? 0 : sizeof adopting;
    adopting.adopt_kind = adopt_kind;
    adopting.adopt = adopt;
    return faro_init(&adopting, ctx);
}

static bool is_in_callback(faro_context_t *ctx)
{
    FARO_LIST_FOR_EACH (link, &ctx->dependents) {
        if (FARO_CONTAINER_OF(link, faro_dependent_t, link)->is_calling_back) {
            return true;
        }
    }
    return faro_loop_is_inside(ctx->services.loop);
}

/* Returns how many of them had not finished. */
static size_t destroy_dependents(faro_context_t *ctx)
{
    size_t cancelled = 0;
    while (!faro_list_is_empty(&ctx->dependents)) {
        faro_dependent_t *newest = FARO_CONTAINER_OF(ctx->dependents.prev, faro_dependent_t, link);
        cancelled += newest->destroy(newest);
    }
    return cancelled;
}

faro_status_t faro_finalize(faro_context_t *ctx)
{
    if (check_context(ctx) != FARO_OK) {
        return FARO_ERR_INVALID;
    }
    if (is_in_callback(ctx)) {
        return faro_fail(FARO_ERR_STATE, "a callback cannot call faro_finalize");
    }
    faro_loop_stop_thread(ctx->services.loop);
    const size_t cancelled = destroy_dependents(ctx);
    faro_mpe_leave(ctx->exchange);
    faro_report_begin(ctx->report, faro_components(ctx));

    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, ctx->engine->finalize(ctx->engine));
    if (cancelled > 0) {
        faro_error_set("faro_finalize on rank %d cancelled %zu unfinished shuffle%s", ctx->rank,
                       cancelled, cancelled > 1 ? "s" : "");
        faro_failure_keep_first(&failure, FARO_ERR_CANCELLED);
    }
    faro_failure_keep_first(&failure, faro_report_end(ctx->report));
    faro_failure_keep_first(&failure, faro_context_destroy(ctx));
    return faro_failure_raise(&failure);
}

bool faro_context_checksums(const faro_context_t *ctx, int peer)
{
    if (ctx->config.checksum != FARO_CHECKSUM_BETWEEN_HOSTS) {
        return ctx->config.checksum == FARO_CHECKSUM_ALWAYS;
    }
    const faro_host_map_t *hosts = ctx->services.hosts;
    return peer == FARO_ALL_RANKS ? hosts->num_hosts > 1 : !faro_host_is_local(hosts, peer);
}

void faro_context_track(faro_context_t *ctx, faro_dependent_t *dependent)
{
    pthread_mutex_lock(&ctx->lock);
    faro_list_push_back(&ctx->dependents, &dependent->link);
    pthread_mutex_unlock(&ctx->lock);
}

void faro_context_untrack(faro_context_t *ctx, faro_dependent_t *dependent)
{
    pthread_mutex_lock(&ctx->lock);
    faro_list_remove(&dependent->link);
    pthread_mutex_unlock(&ctx->lock);
}

int faro_rank(const faro_context_t *ctx)
{
    return ctx != NULL ? ctx->rank : -1;
}

int faro_size(const faro_context_t *ctx)
{
    return ctx != NULL ? ctx->size : -1;
}

const faro_host_map_t *faro_host_map(const faro_context_t *ctx)
{
    return ctx != NULL ? ctx->services.hosts : NULL;
}

faro_status_t faro_barrier(faro_context_t *ctx)
{
    const faro_status_t status = check_context(ctx);
    return status == FARO_OK ? faro_comm_barrier(ctx->engine) : status;
}

unsigned faro_progress(faro_context_t *ctx)
{
    return ctx != NULL ? faro_loop_progress(ctx->services.loop) : 0;
}

void faro_abort(faro_context_t *ctx, int exit_code, const char *reason)
{
    const faro_services_t no_services = {.rank = -1};
    if (reason != NULL) {
        faro_log(ctx != NULL ? &ctx->services : &no_services, "aborting", "%s", reason);
    }
    if (ctx != NULL) {
        ctx->engine->abort(ctx->engine, exit_code, reason != NULL ? reason : "");
    }
    _exit(exit_code);
}

comm_engine_t *faro_comm_engine(faro_context_t *ctx)
{
    return ctx != NULL ? ctx->engine : NULL;
}

faro_exchange_t *faro_exchange(faro_context_t *ctx)
{
    return ctx != NULL ? ctx->exchange : NULL;
}

faro_buffer_manager_t *faro_buffer_manager(faro_context_t *ctx)
{
    return ctx != NULL ? ctx->services.buffers : NULL;
}

faro_status_t faro_accelerator(faro_context_t *ctx, faro_accelerator_t **accelerator)
{
    if (ctx == NULL || accelerator == NULL) {
        return faro_fail(FARO_ERR_INVALID,
                         "the context, or the place for the accelerator, is NULL");
    }
    const faro_status_t status = faro_accelerator_adopt_thread(ctx->services.accelerator);
    if (status == FARO_OK) {
        *accelerator = ctx->services.accelerator;
    }
    return status;
}

const char *faro_components(const faro_context_t *ctx)
{
    if (ctx == NULL) {
        return "";
    }
    return faro_accelerator_is_started(ctx->services.accelerator) ? ctx->components_with_device
                                                                  : ctx->components;
}
