/*
 * A get and a put of more than 4 GiB, in little memory. All but the ends of each region is one
 * small file, mapped again and again:
 *
 *     | head | tile | tile | ... | tile | tail |
 *
 * A size that is cut to 32 bits leaves the tail unwritten, and an offset that wraps spoils the
 * head.
 */
#include "window.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define TILE (8 * MIB)
#define NUM_TILES ((size_t)514) /* with the head and the tail */
#define LAST ((NUM_TILES - 1) * TILE)
#define SIZE (NUM_TILES * TILE)

static const size_t parts[] = {0, TILE, LAST};

static bool map_tiles(char *bytes, int file)
{
    bool mapped = ftruncate(file, TILE) == 0;
    for (size_t offset = TILE; offset < LAST && mapped; offset += TILE) {
        mapped = mmap(bytes + offset, TILE, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) != MAP_FAILED;
    }
    return mapped;
}

static char *map_region(probe_t *probe)
{
    int file = memfd_create("faro_conform", MFD_CLOEXEC);
    char *bytes = mmap(NULL, SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (file < 0 || bytes == MAP_FAILED || !map_tiles(bytes, file)) {
        faro_error_set_errno(errno, "faro_conform cannot map a region of 4 GiB");
        faro_abort(probe->ctx, EXIT_TROUBLE, faro_error_message());
    }
    close(file);
    return bytes;
}

static void fill_parts(char *bytes, uint64_t seed)
{
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        fill(bytes + parts[i], TILE, seed + i, 0);
    }
}

static void expect_parts(probe_t *probe, const char *bytes, uint64_t seed, const char *what)
{
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        expect_filled(probe, bytes + parts[i], TILE, seed + i, 0, what);
    }
}

/* Rank 0 gets from rank 1, and then puts to it. The other ranks look on. */
void check_past_4_gib(probe_t *probe)
{
    enum { GET_SEED = 100, PUT_SEED = 200 };

    if (!probe->huge || probe->size < 2) {
        skip(probe, probe->huge ? "it takes more ranks" : "ask for it with --huge");
        return;
    }
    /* There is no sign of life from inside one transfer. */
    probe->patience = PATIENCE_LONG;
    bool takes_part = probe->rank < 2;
    char *bytes = takes_part ? map_region(probe) : scratch(probe, 1);
    if (probe->rank == 1) {
        fill_parts(bytes, GET_SEED);
    }
    window_t window = window_open(probe, register_bytes(probe, bytes, takes_part ? SIZE : 1));

    if (probe->rank == 0) {
        faro_transfer_t transfer =
            transfer_of(window.region, &window, SIZE, operation(probe, NULL, NULL));
        run_transfer(probe, probe->engine->get, &transfer);
        expect_parts(probe, bytes, GET_SEED, "8 MiB of the get");

        fill_parts(bytes, PUT_SEED);
        transfer.arg = operation(probe, NULL, NULL);
        run_transfer(probe, probe->engine->put, &transfer);
    }
    window_close(probe, &window);
    if (probe->rank == 1) {
        expect_parts(probe, bytes, PUT_SEED, "8 MiB of the put");
    }
    if (takes_part) {
        munmap(bytes, SIZE);
    }
}
