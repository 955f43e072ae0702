/* Making an engine around a component, and taking it apart. */
#include "mca/comm/base/collective/collective.h"
#include "mca/comm/base/message.h"
#include "mca/comm/base/rma/registration.h"
#include "mca/comm/base/rma/transfer.h"

#include <stdlib.h>

#define DEFAULT_EAGER_SIZE (8 * FARO_KIB)

void faro_comm_peer_order(int rank, int size, int *peers)
{
    uint64_t state = (uint64_t)rank + 1;
    /* Fisher-Yates, from the inside out. */
    for (int i = 0; i < size - 1; i++) {
        const uint64_t words[] = {(uint64_t)i, (uint64_t)size};
        state = faro_wire_hash(state, words, sizeof words);
        const int place = (int)(state % (uint64_t)(i + 1));
        if (place != i) {
            peers[i] = peers[place];
        }
        peers[place] = i < rank ? i : i + 1;
    }
}

static int get_rank(const comm_engine_t *engine)
{
    return faro_comm_base(engine)->rank;
}

static int get_size(const comm_engine_t *engine)
{
    return faro_comm_base(engine)->size;
}

static const faro_comm_attributes_t *get_attributes(const comm_engine_t *engine)
{
    return &faro_comm_base(engine)->attributes;
}

static const int *get_peers(const comm_engine_t *engine)
{
    return faro_comm_base(engine)->order;
}

static uint64_t get_packets_sent(comm_engine_t *engine)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    const uint64_t count = base->counts.all_sent;
    (void)faro_comm_leave(base, FARO_OK);
    return count;
}

static void abort_job(comm_engine_t *engine, int exit_code, const char *reason)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    if (base->turn.may_enter) {
        base->ops.abort(base->module, exit_code, reason != NULL ? reason : "");
    }
    (void)faro_comm_leave(base, FARO_OK);
}

static void init_view(faro_comm_view_t *view, faro_comm_base_t *base, bool internal)
{
    view->base = base;
    view->internal = internal;
    view->table = (comm_engine_t){.struct_size = sizeof view->table,
                                  .rank = get_rank,
                                  .size = get_size,
                                  .attributes = get_attributes,
                                  .peers = get_peers,
                                  .finalize = faro_comm_finalize,
                                  .watch_peers = faro_loss_watch,
                                  .abort = abort_job,
                                  .datatypes = &faro_datatype_table,
                                  .packets_sent = get_packets_sent,
                                  .flush = faro_flush_start};
    faro_message_slots(&view->table);
    faro_progress_slots(&view->table);
    faro_region_slots(&view->table);
    faro_handle_slots(&view->table);
    faro_transfer_slots(&view->table);
    faro_collective_slots(&view->table);
}

static void init_base(faro_comm_base_t *base, faro_services_t *services)
{
    base->services = services;
    base->loop = services->loop;
    init_view(&base->program, base, false);
    init_view(&base->internal, base, true);
    faro_requests_init(&base->work);
    faro_messages_init(&base->messages);
    faro_list_init(&base->flushes.waiting);
    faro_regions_init(&base->rma);
    faro_registrations_init(base);
    faro_collectives_init(base);
    faro_list_init(&base->losses.watchers);
}

static void set_attributes(faro_comm_base_t *base, const char *name, const faro_comm_info_t *info)
{
    const size_t eager_size = info->eager_size > 0 ? info->eager_size : DEFAULT_EAGER_SIZE;
    const size_t one_sided_size = info->max_transfer_size > 0 ? info->max_transfer_size : SIZE_MAX;
    base->eager_size = faro_min(eager_size, info->max_packet_data);
    base->attributes = (faro_comm_attributes_t){
        .struct_size = sizeof base->attributes,
        .component = name,
        .transports = info->transports != NULL ? info->transports : "",
        .capabilities = info->capabilities,
        .threads = info->threads,
        .max_message_size = info->max_packet_data,
        .max_transfer_size = base->ops.get != NULL ? one_sided_size : info->max_packet_data,
        .eager_size = base->eager_size,
        .max_handle_size = faro_handle_max_size(base)};
}

static faro_status_t create_peers(faro_comm_base_t *base, const faro_comm_info_t *info)
{
    const size_t size = (size_t)info->size;
    base->peers = calloc(size, sizeof *base->peers);
    base->order = calloc(size, sizeof *base->order);
    base->losses.peers = calloc(size, sizeof *base->losses.peers);
    if (base->peers == NULL || base->order == NULL || base->losses.peers == NULL) {
        return faro_fail_no_memory("the engine's peers");
    }
    base->rank = info->rank;
    base->size = info->size;
    faro_comm_peer_order(base->rank, base->size, base->order);
    for (size_t peer = 0; peer < size; peer++) {
        faro_list_init(&base->peers[peer].queue);
        faro_list_init(&base->peers[peer].blocked);
        faro_list_init(&base->peers[peer].partials);
    }
    return FARO_OK;
}

faro_status_t faro_comm_create(faro_mca_t *mca, comm_engine_t **engine)
{
    faro_comm_base_t *base = calloc(1, sizeof *base);
    if (base == NULL) {
        return faro_fail_no_memory("the engine");
    }
    init_base(base, faro_mca_services(mca));

    faro_comm_info_t info = {.struct_size = sizeof info};
    faro_plugin_t *plugin = NULL;
    faro_status_t status = faro_comm_select(mca, base, &info, &plugin);
    if (status != FARO_OK) {
        free(base);
        return status;
    }
    set_attributes(base, faro_plugin_name(plugin), &info);
    status = create_peers(base, &info);
    if (status == FARO_OK) {
        status =
            faro_datatypes_create(base->loop, info.datatype_ops, base->module, &base->datatypes);
    }
    if (status != FARO_OK) {
        faro_failure_t failure = {.status = FARO_OK};
        faro_failure_keep_first(&failure, status);
        (void)faro_comm_destroy(&base->program.table);
        return faro_failure_raise(&failure);
    }
    base->services->rank = base->rank;
    faro_progress_attach(base, info.threads_hint);
    faro_plugin_selected(plugin);
    *engine = &base->program.table;
    return FARO_OK;
}

/* Keeps for good all that pending operations may point into. The list only shows a leak checker
 * that this is meant. */
static void abandon(faro_comm_base_t *base)
{
    static _Atomic(faro_comm_base_t *) abandoned;
    base->abandoned.buffers = base->services->buffers;
    base->services->buffers = NULL;
    base->abandoned.before = atomic_exchange(&abandoned, base);
}

static void free_base(faro_comm_base_t *base)
{
    faro_regions_cleanup(base);
    faro_collectives_cleanup(base);
    faro_requests_cleanup(base);
    faro_arrivals_cleanup(base);
    faro_loss_cleanup(base);
    free(base->peers);
    free(base->order);
    free(base);
}

faro_status_t faro_comm_destroy(comm_engine_t *engine)
{
    faro_comm_base_t *base = faro_comm_base(engine);
    if (base->phase != FARO_PHASE_CLOSED) {
        faro_loss_leave(faro_comm_enter(engine));
        (void)faro_comm_leave(base, FARO_OK);
    }
    /* Another thread may be freeing a buffer that has a registration. */
    faro_loop_lock(base->loop);
    const bool has_let_go = base->orderly || base->ops.halt(base->module);
    faro_regions_deregister(base, has_let_go);
    faro_registrations_cleanup(base);
    faro_loop_unlock(base->loop);
    faro_loop_retire(base->loop, &base->rma.eviction);
    if (base->datatypes != NULL) {
        faro_datatypes_destroy(base->datatypes);
    }
    faro_loop_set_driver(base->loop, NULL);
    const faro_status_t status = base->ops.finalize(base->module, base->orderly);
    if (has_let_go) {
        free_base(base);
    } else {
        abandon(base);
    }
    return status;
}

comm_engine_t *faro_comm_internal(comm_engine_t *engine)
{
    return &faro_comm_base(engine)->internal.table;
}

bool faro_comm_has_withdrawn(comm_engine_t *engine)
{
    return faro_comm_base(engine)->losses.withdrawn;
}

faro_datatypes_t *faro_comm_datatypes(comm_engine_t *engine)
{
    return faro_comm_base(engine)->datatypes;
}
