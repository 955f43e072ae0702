/* Passes region handles round the ring. */
#include "window.h"

faro_region_t *register_bytes(probe_t *probe, void *bytes, size_t size)
{
    faro_region_t *region;
    must(probe, probe->engine->mem_register(probe->engine, bytes, size, FARO_MEMORY_HOST, &region),
         "mem_register");
    return region;
}

void unregister(probe_t *probe, faro_region_t *region)
{
    must(probe, probe->engine->mem_unregister(probe->engine, region), "mem_unregister");
}

window_t window_open(probe_t *probe, faro_region_t *region)
{
    comm_engine_t *engine = probe->engine;
    window_t window = {.region = region};
    char handle[FARO_COMM_MAX_HANDLE];
    size_t size;
    faro_gathered_t *all;

    must(probe, engine->mem_pack(engine, region, sizeof handle, handle, &size), "mem_pack");
    awaiting(probe, "an allgather", NULL, 0);
    must(probe, faro_comm_allgather(engine, handle, size, &all), "allgather");
    awaiting(probe, NULL, NULL, 0);

    const size_t *bounds = &all->offsets[probe->next];
    must(probe,
         engine->mem_unpack(engine, probe->next, (const char *)all->data + bounds[0],
                            bounds[1] - bounds[0], &window.remote),
         "mem_unpack");
    faro_gathered_free(all);
    return window;
}

void window_close(probe_t *probe, window_t *window)
{
    if (window->remote != NULL) {
        probe->engine->remote_release(probe->engine, window->remote);
    }
    meet(probe);
    unregister(probe, window->region);
}

faro_transfer_t transfer_of(faro_region_t *local, const window_t *window, size_t size,
                            operation_t *op)
{
    return (faro_transfer_t){.struct_size = sizeof(faro_transfer_t),
                             .local = local,
                             .remote = window->remote,
                             .size = size,
                             .done = on_done,
                             .arg = op};
}

void run_transfer(probe_t *probe, transfer_fn start, const faro_transfer_t *transfer)
{
    bool is_get = start == probe->engine->get;
    must(probe, start(probe->engine, transfer), is_get ? "get" : "put");
    await_done(transfer->arg, is_get ? "a get to complete" : "a put to complete");
}
