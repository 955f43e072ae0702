/* The promises of registered memory: its description, its bounds, its lifetime and its layout. */
#include "window.h"

#include <string.h>

enum { SIZE = 200 * 1024, HALF = SIZE / 2 };

static window_t open_filled(probe_t *probe)
{
    return window_open(probe,
                       register_bytes(probe, filled(probe, SIZE, (uint64_t)probe->rank), SIZE));
}

static void expect_description(probe_t *probe, const faro_region_t *region, const void *address,
                               size_t size, size_t count, const faro_datatype_t *type)
{
    comm_engine_t *engine = probe->engine;
    void *its_address;
    size_t its_size;
    size_t its_count;
    faro_datatype_t *its_type;

    must(probe, engine->mem_query(engine, region, &its_address, &its_size, &its_count, &its_type),
         "mem_query");
    expect(probe,
           its_address == address && its_size == size && its_count == count &&
               engine->datatypes->match(engine, its_type, type),
           "a region of %zu bytes is described wrongly", size);
}

static void regions_are_described(probe_t *probe)
{
    comm_engine_t *engine = probe->engine;
    faro_datatype_t *byte = engine->datatypes->scalar(engine, FARO_BYTE);
    faro_datatype_t *number = engine->datatypes->scalar(engine, FARO_DOUBLE);
    void *bytes = scratch(probe, SIZE);
    faro_region_t *typed;
    char handle[1];
    size_t size;

    must(probe, engine->mem_register_typed(engine, bytes, 10, number, &typed),
         "mem_register_typed");
    expect_description(probe, typed, bytes, 10 * sizeof(double), 10, number);
    unregister(probe, typed);

    window_t window = window_open(probe, register_bytes(probe, bytes, SIZE - (size_t)probe->rank));
    size = SIZE - (size_t)probe->rank;
    expect_description(probe, window.region, bytes, size, size, byte);
    expect(probe, engine->remote_size(engine, window.remote) == SIZE - (size_t)probe->next,
           "remote_size is not the size that the peer registered");
    expect_refusal(probe, engine->mem_pack(engine, window.region, sizeof handle, handle, &size),
                   "packing a handle into one byte");
    window_close(probe, &window);
}

static void bounds_are_enforced(probe_t *probe)
{
    static const size_t offsets[][2] = {{HALF + 1, 0}, {0, HALF + 1}, {SIZE_MAX, 0}, {0, SIZE_MAX}};
    comm_engine_t *engine = probe->engine;
    window_t window = open_filled(probe);
    operation_t *op = operation(probe, NULL, NULL);

    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        faro_transfer_t transfer = transfer_of(window.region, &window, HALF, op);
        transfer.local_offset = offsets[i][0];
        transfer.remote_offset = offsets[i][1];
        expect_refusal(probe, engine->get(engine, &transfer), "a get past a region's end");
        expect_refusal(probe, engine->put(engine, &transfer), "a put past a region's end");
    }
    linger(probe);
    expect(probe, op->completions == 0, "a refused transfer completed");
    window_close(probe, &window);
}

static void regions_overlap(probe_t *probe)
{
    char *bytes = filled(probe, SIZE, (uint64_t)probe->rank);
    char *copy = scratch(probe, HALF);
    faro_region_t *local = register_bytes(probe, copy, HALF);
    window_t whole = window_open(probe, register_bytes(probe, bytes, SIZE));
    window_t part = window_open(probe, register_bytes(probe, bytes + 1001, HALF));

    window_close(probe, &whole);
    faro_transfer_t get = transfer_of(local, &part, HALF, operation(probe, NULL, NULL));
    run_transfer(probe, probe->engine->get, &get);
    expect_filled(probe, copy, HALF, (uint64_t)probe->next, 1001,
                  "a get from the one that is left");
    window_close(probe, &part);
    unregister(probe, local);
}

static void unregister_now(probe_t *probe, void *region)
{
    unregister(probe, region);
}

static void release_while_in_use(probe_t *probe)
{
    comm_engine_t *engine = probe->engine;
    window_t window = open_filled(probe);
    void *copy = scratch(probe, SIZE);
    faro_region_t *local = register_bytes(probe, copy, SIZE);
    operation_t *op = operation(probe, unregister_now, local);
    faro_transfer_t get = transfer_of(local, &window, SIZE, op);

    must(probe, engine->get(engine, &get), "get");
    engine->remote_release(engine, window.remote);
    window.remote = NULL;
    await_done(op, "a get whose remote was released");
    expect_filled(probe, copy, SIZE, (uint64_t)probe->next, 0, "a get whose remote was released");
    window_close(probe, &window);
}

enum { CELLS = 30000, SKIPPED = 7 };

/* CELLS of int32, in runs of `run` with one cell between runs. */
typedef struct layout {
    size_t run;
    int32_t *cells;
    faro_region_t *region;
} layout_t;

static int32_t *cell_at(const layout_t *layout, size_t i)
{
    return &layout->cells[i + i / layout->run];
}

static layout_t new_layout(probe_t *probe, size_t run)
{
    comm_engine_t *engine = probe->engine;
    const faro_datatype_table_t *table = engine->datatypes;
    layout_t layout = {.run = run, .cells = scratch(probe, sizeof(int32_t) * 2 * CELLS)};
    faro_datatype_t *type;

    must(probe,
         table->vector(engine, CELLS / run, run, (ptrdiff_t)run + 1,
                       table->scalar(engine, FARO_INT32), &type),
         "vector");
    must(probe, engine->mem_register_typed(engine, layout.cells, 1, type, &layout.region),
         "mem_register_typed");
    table->free(engine, type);
    return layout;
}

static void number_cells(const layout_t *layout, int rank)
{
    for (size_t i = 0; i < CELLS; i++) {
        *cell_at(layout, i) = rank + (int32_t)i + 1;
    }
}

/* `actual` must hold the cells of `rank`, moved up by SKIPPED, and nothing in its gaps. */
static void expect_moved(probe_t *probe, const layout_t *actual, int rank, const char *what)
{
    size_t size = sizeof(int32_t) * 2 * CELLS;
    layout_t wanted = {.run = actual->run, .cells = scratch(probe, size)};

    for (size_t i = 0; i + SKIPPED < CELLS; i++) {
        *cell_at(&wanted, i + SKIPPED) = rank + (int32_t)i + 1;
    }
    expect(probe, memcmp(actual->cells, wanted.cells, size) == 0,
           "a %s between two layouts misplaced its data", what);
}

static void move_between_layouts(probe_t *probe, bool is_get)
{
    layout_t source = new_layout(probe, 3);
    layout_t target = new_layout(probe, 5);
    number_cells(&source, probe->rank);
    faro_region_t *local = is_get ? target.region : source.region;
    window_t window = window_open(probe, is_get ? source.region : target.region);
    faro_transfer_t transfer = transfer_of(local, &window, (CELLS - SKIPPED) * sizeof(int32_t),
                                           operation(probe, NULL, NULL));

    *(is_get ? &transfer.local_offset : &transfer.remote_offset) = SKIPPED * sizeof(int32_t);
    run_transfer(probe, is_get ? probe->engine->get : probe->engine->put, &transfer);
    window_close(probe, &window);
    unregister(probe, local);
    expect_moved(probe, &target, is_get ? probe->next : probe->previous, is_get ? "get" : "put");
}

static void layouts_may_differ(probe_t *probe)
{
    move_between_layouts(probe, true);
    move_between_layouts(probe, false);
}

static void device_regions(probe_t *probe)
{
    bool claimed =
        probe->engine->attributes(probe->engine)->capabilities & FARO_COMM_CAP_DEVICE_MEMORY;
    skip(probe, claimed ? "faro_conform has no device memory" : "the engine does not claim it");
}

const promise_t region_promises[] = {
    {"regions", "one tells its size, count and type, and its handle is bounded",
     regions_are_described, 1},
    {"regions", "a transfer past the end of one is refused", bounds_are_enforced, 1},
    {"regions", "they may overlap", regions_overlap, 1},
    {"regions", "a transfer outlives its remote, and may unregister in its completion",
     release_while_in_use, 1},
    {"regions", "the two sides' layouts may differ, and their types be freed", layouts_may_differ,
     1},
    {"regions", "unregistering one frees all that registering took", check_registrations_end, 1},
    {"regions", "they may be device memory", device_regions, 1},
    {0},
};
