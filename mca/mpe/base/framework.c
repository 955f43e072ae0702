/* The mpe framework: choosing its components, and assembling a context's exchange from them. */
#include "mca/comm/base/base.h"
#include "mca/mpe/base/exchange.h"

#include <stdlib.h>

static const faro_param_t params[] = {
    {.name = "mpe_base_credits",
     .default_value = "32",
     .help = "How many chunks a peer may have outstanding on one channel. It gets fewer while many "
             "peers or channels are sending.",
     .type = FARO_PARAM_INT,
     .level = 5,
     .offset = offsetof(faro_mpe_config_t, credits),
     .min = 1,
     .max = UINT16_MAX},
    {.name = "mpe_base_window",
     .default_value = "16M",
     .help = "How many bytes a rank has in transit in each direction; never more than an eighth "
             "of memory_limit.",
     .type = FARO_PARAM_SIZE,
     .level = 5,
     .offset = offsetof(faro_mpe_config_t, window)},
    {0}};

static const char *missing_slot(const void *table)
{
    const faro_mpe_ops_t *ops = table;
    if (ops->init == NULL) {
        return "init";
    }
    if (ops->finalize == NULL) {
        return "finalize";
    }
    if (ops->send == NULL) {
        return "send";
    }
    if ((ops->fetch == NULL) != (ops->refuse == NULL)) {
        return ops->fetch == NULL ? "fetch" : "refuse";
    }
    return NULL;
}

const faro_framework_t faro_mpe_framework = {
    .name = "mpe",
    .description = "metadata-payload exchange: moves chunks between ranks",
    .major = FARO_MPE_MAJOR,
    .minor = FARO_MPE_MINOR,
    .ops_size = sizeof(faro_mpe_ops_t),
    .min_ops_size = offsetof(faro_mpe_ops_t, message),
    .missing_slot = missing_slot,
    .params = params,
    .config_size = sizeof(faro_mpe_config_t)};

static void run_carrier(faro_task_t *task)
{
    const faro_mpe_base_t *carrier = FARO_CONTAINER_OF(task, faro_mpe_base_t, task);
    if (carrier->ops->progress != NULL) {
        carrier->ops->progress(carrier->module);
    }
}

static void on_peer_lost(comm_engine_t *engine, int peer, const char *reason, void *arg)
{
    (void)engine;
    faro_mpe_t *mpe = arg;
    faro_error_set("%s", reason);
    faro_mpe_fail(mpe, FARO_ERR_PEER_LOST);
    for (size_t i = 0; i < mpe->num_carriers; i++) {
        if (mpe->carriers[i].ops->peer_lost != NULL) {
            mpe->carriers[i].ops->peer_lost(mpe->carriers[i].module, peer);
        }
    }
}

static faro_status_t select_carriers(faro_mca_t *mca, faro_plugin_t *const **plugins, size_t *count)
{
    faro_status_t status = faro_mca_select(mca, &faro_mpe_framework, plugins, count);
    for (int attempt = 0; status == FARO_OK; attempt++) {
        /* Those after the first that takes everything would never be asked. */
        for (size_t i = 0; i < *count; i++) {
            if (!faro_mpe_can(faro_plugin_ops((*plugins)[i]), FARO_MPE_CAP_PARTIAL)) {
                *count = i + 1;
                return FARO_OK;
            }
        }
        status = attempt == 0 ? faro_mca_select_unnamed(mca, &faro_mpe_framework, count)
                              : faro_fail(FARO_ERR_NOT_FOUND,
                                          "%s carries only some chunks, and no other mpe component "
                                          "can be used for the rest",
                                          faro_plugin_name((*plugins)[0]));
    }
    return status;
}

faro_status_t faro_mpe_start(faro_exchange_t *exchange, faro_mca_t *mca)
{
    faro_mpe_t *mpe = faro_mpe_of(exchange);
    faro_plugin_t *const *plugins;
    size_t count;
    faro_status_t status = select_carriers(mca, &plugins, &count);
    if (status != FARO_OK) {
        return status;
    }
    mpe->carriers = calloc(count, sizeof mpe->carriers[0]);
    if (mpe->carriers == NULL) {
        return faro_fail_no_memory("the exchange");
    }
    for (size_t i = 0; i < count; i++) {
        faro_mpe_base_t *carrier = &mpe->carriers[i];
        *carrier = (faro_mpe_base_t){.mpe = mpe,
                                     .plugin = plugins[i],
                                     .ops = faro_plugin_ops(plugins[i]),
                                     .route = faro_mpe_route(faro_plugin_name(plugins[i])),
                                     .task.run = run_carrier};
        faro_loop_lock(mpe->services->loop);
        faro_plugin_begin_call();
        status = faro_plugin_end_call(carrier->ops->init(plugins[i], carrier, &carrier->module));
        faro_loop_unlock(mpe->services->loop);
        if (status != FARO_OK) {
            faro_loop_retire(mpe->services->loop, &carrier->task);
            return faro_fail_while(status, "cannot start %s", faro_plugin_name(plugins[i]));
        }
        mpe->num_carriers++;
        faro_plugin_selected(plugins[i]);
    }
    return FARO_OK;
}

faro_status_t faro_mpe_create(faro_mca_t *mca, comm_engine_t *engine, faro_exchange_t **exchange)
{
    const faro_mpe_config_t *config = faro_mca_config(mca, &faro_mpe_framework);
    faro_services_t *services = faro_mca_services(mca);
    faro_mpe_t *mpe = malloc(sizeof *mpe);
    if (mpe == NULL) {
        return faro_fail_no_memory("the exchange");
    }
    *mpe = (faro_mpe_t){.table.struct_size = sizeof mpe->table,
                        .services = services,
                        .engine = faro_comm_internal(engine),
                        .rank = engine->rank(engine),
                        .size = engine->size(engine),
                        .ring = faro_mpe_ring(engine->rank(engine), engine->size(engine)),
                        .credits = (uint32_t)config->credits};
    faro_mpe_init_windows(mpe, config->window);
    faro_channel_fill_table(&mpe->table);
    faro_send_fill_table(&mpe->table);
    faro_receive_fill_table(&mpe->table);
    faro_list_init(&mpe->channels);
    faro_list_init(&mpe->in_transit);

    /* The engine cannot forget either callback, so the one that needs no memory comes last. */
    faro_status_t status = mpe->engine->watch_peers(mpe->engine, on_peer_lost, mpe);
    if (status == FARO_OK) {
        status = faro_comm_claim_tag(engine, faro_mpe_on_message, mpe, &mpe->tag);
    }
    if (status != FARO_OK) {
        faro_mpe_destroy(&mpe->table);
        return status;
    }
    *exchange = &mpe->table;
    return FARO_OK;
}

void faro_mpe_destroy(faro_exchange_t *exchange)
{
    faro_mpe_t *mpe = faro_mpe_of(exchange);
    faro_loop_t *loop = mpe->services->loop;

    faro_loop_retire(loop, &mpe->waker);
    faro_loop_lock(loop);
    faro_mpe_free_channels(mpe);
    FARO_LIST_FOR_EACH (link, &mpe->in_transit) {
        /* After a lost peer the transport may still hold the payload, so that is left to the buffer
         * manager, which outlives the engine. */
        free(FARO_CONTAINER_OF(link, faro_mpe_op_t, link));
    }
    for (size_t i = 0; i < mpe->num_carriers; i++) {
        faro_loop_retire(loop, &mpe->carriers[i].task);
        mpe->carriers[i].ops->finalize(mpe->carriers[i].module);
    }
    faro_loop_unlock(loop);

    free(mpe->carriers);
    free(mpe);
}

bool faro_mpe_carries_device_memory(const faro_exchange_t *exchange)
{
    const faro_mpe_t *mpe = (const faro_mpe_t *)exchange;
    /* The last component takes what the others pass on. */
    return (mpe->engine->attributes(mpe->engine)->capabilities & FARO_COMM_CAP_DEVICE_MEMORY) !=
               0 &&
           faro_mpe_can(mpe->carriers[mpe->num_carriers - 1].ops, FARO_MPE_CAP_DEVICE_MEMORY);
}

bool faro_mpe_shares_memory(const faro_exchange_t *exchange)
{
    const faro_mpe_t *mpe = (const faro_mpe_t *)exchange;
    for (size_t i = 0; i < mpe->num_carriers; i++) {
        if (faro_mpe_can(mpe->carriers[i].ops, FARO_MPE_CAP_SHARED_MEMORY)) {
            return true;
        }
    }
    return false;
}

void faro_mpe_append_components(const faro_exchange_t *exchange, size_t size, char *text)
{
    const faro_mpe_t *mpe = (const faro_mpe_t *)exchange;
    for (size_t i = 0; i < mpe->num_carriers; i++) {
        faro_text_append(text, size, ", %s", faro_plugin_name(mpe->carriers[i].plugin));
    }
}
