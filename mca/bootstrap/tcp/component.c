/* bootstrap/tcp: the descriptor, and one rank's copy of the job's keys. */
#include "tcp.h"

typedef struct record {
    faro_tcp_entry_t entry;
    const struct record *older; /* of the same rank */
} record_t;

/* What one fence has brought. */
typedef struct batch {
    struct batch *older;
    faro_tcp_bytes_t bytes;
    record_t records[];
} batch_t;

typedef struct module {
    faro_tcp_node_t node;
    faro_tcp_bytes_t unfenced; /* this rank's entries since the last fence */
    batch_t *batches;
    const record_t **newest; /* by rank */
} module_t;

static void free_module(module_t *module)
{
    faro_tcp_hub_cleanup(&module->node.hub);
    faro_tcp_bytes_clear(&module->node.entries);
    faro_tcp_bytes_clear(&module->node.shared.entries);
    faro_tcp_bytes_clear(&module->unfenced);
    for (batch_t *batch; (batch = module->batches) != NULL; free(batch)) {
        module->batches = batch->older;
        faro_tcp_bytes_clear(&batch->bytes);
    }
    free(module->newest);
    free(module);
}

static int count_children(int rank, int size)
{
    const int64_t later = size - ((int64_t)rank * FARO_TCP_FANOUT + 1);
    return later < 0 ? 0 : later < FARO_TCP_FANOUT ? (int)later : FARO_TCP_FANOUT;
}

static faro_status_t start_module(module_t *module, const faro_plugin_t *plugin)
{
    const faro_status_t status = faro_tcp_join(&module->node, plugin);
    if (status != FARO_OK) {
        return status;
    }
    module->newest = calloc((size_t)module->node.ticket.size, sizeof(record_t *));
    return module->newest != NULL ? faro_tcp_tree_start(&module->node)
                                  : faro_fail_no_memory("the keys of the ranks");
}

static faro_status_t module_init(faro_plugin_t *plugin, faro_bootstrap_t *bootstrap,
                                 faro_bootstrap_info_t *info, void **result)
{
    int rank;
    faro_tcp_ticket_t ticket;
    faro_status_t status = faro_tcp_ticket_parse(faro_bootstrap_ticket(plugin, &rank), &ticket);
    if (status != FARO_OK) {
        return status;
    }
    if (rank >= ticket.size) {
        return faro_fail(FARO_ERR_INVALID, "the ticket is for %d ranks, and has no rank %d",
                         ticket.size, rank);
    }
    module_t *module = malloc(sizeof *module);
    if (module == NULL) {
        return faro_fail_no_memory("bootstrap/tcp");
    }
    *module = (module_t){.node = {.bootstrap = bootstrap,
                                  .ticket = ticket,
                                  .rank = rank,
                                  .num_children = count_children(rank, ticket.size),
                                  .lock = PTHREAD_MUTEX_INITIALIZER}};
    status = start_module(module, plugin);
    if (status != FARO_OK) {
        free_module(module);
        return status;
    }
    info->rank = rank;
    info->size = ticket.size;
    info->is_on_loopback = faro_tcp_address_is_loopback(&ticket.address);
    char address[FARO_TCP_ADDRESS_SIZE];
    faro_plugin_log(plugin, FARO_LOG_STEP, "rank %d of %d, by the ticket at %s", rank, ticket.size,
                    faro_tcp_address_format(&ticket.address, address));
    *result = module;
    return FARO_OK;
}

static void module_finalize(void *arg)
{
    module_t *module = arg;
    faro_tcp_tree_stop(&module->node);
    free_module(module);
}

static faro_status_t module_put(void *arg, const char *key, const void *value, size_t size)
{
    module_t *module = arg;
    const faro_tcp_entry_header_t header = {(uint32_t)module->node.rank, (uint32_t)strlen(key),
                                            (uint32_t)size};
    const size_t total = sizeof header + header.key_size + size;
    if (size > FARO_TCP_MAX_RANK_ENTRIES ||
        module->unfenced.size + total > FARO_TCP_MAX_RANK_ENTRIES) {
        return faro_fail(FARO_ERR_LIMIT, "a rank may put %d KiB before each fence of bootstrap/tcp",
                         FARO_TCP_MAX_RANK_ENTRIES >> 10);
    }
    const faro_status_t status = faro_tcp_bytes_reserve(&module->unfenced, total);
    if (status != FARO_OK) {
        return status;
    }
    faro_tcp_bytes_add(&module->unfenced, &header, sizeof header);
    faro_tcp_bytes_add(&module->unfenced, key, header.key_size);
    faro_tcp_bytes_add(&module->unfenced, value, size);
    return FARO_OK;
}

static faro_status_t module_get(void *arg, int peer, const char *key, const void **value,
                                size_t *size)
{
    const module_t *module = arg;
    for (const record_t *record = module->newest[peer]; record != NULL; record = record->older) {
        if (faro_text_is(record->entry.key, key)) {
            *value = record->entry.value.data;
            *size = record->entry.value.size;
            return FARO_OK;
        }
    }
    return FARO_ERR_NOT_FOUND;
}

static faro_status_t module_fence_start(void *arg)
{
    module_t *module = arg;
    faro_tcp_fence_start(&module->node, &module->unfenced);
    return FARO_OK;
}

/* After a success the bytes are the module's. */
static faro_status_t keep_entries(module_t *module, faro_tcp_bytes_t bytes)
{
    const int size = module->node.ticket.size;
    faro_text_t rest = faro_tcp_bytes_view(&bytes);
    size_t count = 0;
    for (faro_tcp_entry_t entry; faro_tcp_entry_take(&rest, size, &entry);) {
        count++;
    }
    if (rest.size > 0) {
        return faro_fail(FARO_ERR_CORRUPT, "the keys of the other ranks arrived damaged");
    }
    batch_t *batch = malloc(sizeof *batch + count * sizeof batch->records[0]);
    if (batch == NULL) {
        return faro_fail_no_memory("the keys of the ranks");
    }
    *batch = (batch_t){module->batches, bytes};
    module->batches = batch;
    rest = faro_tcp_bytes_view(&bytes);
    for (record_t *record = batch->records; faro_tcp_entry_take(&rest, size, &record->entry);
         record++) {
        record->older = module->newest[record->entry.rank];
        module->newest[record->entry.rank] = record;
    }
    return FARO_OK;
}

static faro_status_t module_fence_test(void *arg)
{
    module_t *module = arg;
    faro_tcp_bytes_t entries;
    faro_status_t status = faro_tcp_fence_test(&module->node, &entries);
    if (status != FARO_OK) {
        return status;
    }
    status = keep_entries(module, entries);
    if (status != FARO_OK) {
        faro_tcp_bytes_clear(&entries);
    }
    return status;
}

static faro_status_t component_query(faro_plugin_t *plugin, int *priority)
{
    (void)priority;
    return faro_bootstrap_ticket(plugin, NULL) != NULL
               ? FARO_OK
               : faro_fail(FARO_ERR_NOT_SUPPORTED, "no ticket was given: see faro_init_ticket");
}

static const faro_bootstrap_ops_t ops = {
    .struct_size = sizeof ops,
    .init = module_init,
    .finalize = module_finalize,
    .put = module_put,
    .get = module_get,
    .fence_start = module_fence_start,
    .fence_test = module_fence_test,
    .ticket_create = faro_tcp_ticket_create,
    .ticket_destroy = faro_tcp_ticket_destroy,
};

FARO_API const faro_component_t faro_mca_bootstrap_tcp_component = {
    FARO_BOOTSTRAP_COMPONENT,
    .name = "tcp",
    .ops = &ops,
    .version = FARO_VERSION,
    .description = "Tickets, for processes that no launcher started",
    .priority = 40,
    .query = component_query,
};
