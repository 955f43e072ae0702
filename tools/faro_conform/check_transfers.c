/* The promises of get and put. Each rank works on the next one's memory. */
#include "window.h"

#include <string.h>

/* Pieces lie apart in an arena, at odd offsets that differ on the two sides. */
static const size_t piece_sizes[] = {0, 1, 7, 4 * KIB, 64 * KIB + 1, MIB + 3};

enum { NUM_PIECES = COUNT_OF(piece_sizes), GAP = 9, SHIFT = 4, ARENA = MIB + 72 * KIB };

typedef struct piece {
    char *arena;
    size_t offset;
    size_t size;
    size_t origin; /* its offset in the arena that it comes from */
    int owner;     /* of that arena */
} piece_t;

static size_t offset_of(size_t index)
{
    size_t offset = GAP;
    for (size_t i = 0; i < index; i++) {
        offset += piece_sizes[i] + GAP;
    }
    return offset;
}

static piece_t *piece_in(probe_t *probe, char *arena, size_t index, int owner)
{
    piece_t *piece = scratch(probe, sizeof *piece);
    *piece =
        (piece_t){arena, offset_of(index) + SHIFT, piece_sizes[index], offset_of(index), owner};
    return piece;
}

static void expect_piece(probe_t *probe, void *arg)
{
    const piece_t *piece = arg;
    const char *bytes = piece->arena + piece->offset;

    expect_filled(probe, bytes, piece->size, (uint64_t)piece->owner, piece->origin,
                  "data that was said to be there");
    expect(probe, bytes[-1] == 0 && bytes[piece->size] == 0,
           "a transfer of %zu bytes wrote outside them", piece->size);
}

static void wipe_origin(probe_t *probe, void *arg)
{
    const piece_t *piece = arg;
    (void)probe;
    memset(piece->arena + piece->origin, 0, piece->size);
}

/* A message or a notice that names a piece. */
typedef struct word {
    size_t index;
    char padding[FARO_COMM_MAX_HEADER - sizeof(size_t)];
} word_t;

static word_t word_for(size_t index)
{
    word_t word = {.index = index};
    fill(word.padding, sizeof word.padding, index, 0);
    return word;
}

static piece_t *named_piece(probe_t *probe, const faro_am_t *message, char *arena)
{
    for (size_t index = 0; index < NUM_PIECES; index++) {
        word_t word = word_for(index);
        if (message->source == probe->previous && message->header_size == sizeof word &&
            memcmp(message->header, &word, sizeof word) == 0) {
            return piece_in(probe, arena, index, probe->previous);
        }
    }
    expect(probe, false, "a notice arrived damaged");
    return NULL;
}

static void on_piece_written(probe_t *probe, const faro_am_t *message, void *arena)
{
    piece_t *piece = named_piece(probe, message, arena);
    if (piece != NULL) {
        expect_piece(probe, piece);
    }
}

static void on_piece_read(probe_t *probe, const faro_am_t *message, void *arena)
{
    piece_t *piece = named_piece(probe, message, arena);
    if (piece != NULL) {
        wipe_origin(probe, piece);
    }
}

static void start_piece(probe_t *probe, transfer_fn start, faro_transfer_t transfer, size_t index,
                        bool notify)
{
    bool is_get = start == probe->engine->get;
    word_t word = word_for(index);

    transfer.local_offset = offset_of(index) + (is_get ? SHIFT : 0);
    transfer.remote_offset = offset_of(index) + (is_get ? 0 : SHIFT);
    transfer.notify = notify;
    transfer.notice_tag = probe->tag;
    transfer.notice = &word;
    transfer.notice_size = sizeof word;
    must(probe, start(probe->engine, &transfer), is_get ? "get" : "put");
    explicit_bzero(&word, sizeof word);
    explicit_bzero(&transfer, sizeof transfer);
}

static char *address_of(probe_t *probe, const faro_region_t *region)
{
    void *address = NULL;
    must(probe, probe->engine->mem_query(probe->engine, region, &address, NULL, NULL, NULL),
         "mem_query");
    return address;
}

static char *cleared(probe_t *probe, const faro_region_t *region)
{
    char *arena = address_of(probe, region);
    memset(arena, 0, ARENA);
    return arena;
}

/* The data is checked inside the completion. On a notice, the target wipes what was read. */
static void get_pieces(probe_t *probe, faro_region_t *source, faro_region_t *target, bool notify)
{
    fill(address_of(probe, source), ARENA, (uint64_t)probe->rank, 0);
    char *arena = cleared(probe, target);
    const atomic_size_t *notices = listen_for(probe, on_piece_read, address_of(probe, source));
    atomic_size_t *completions = scratch(probe, sizeof *completions);
    window_t window = window_open(probe, source);

    for (size_t i = 0; i < NUM_PIECES; i++) {
        operation_t *op = operation(probe, expect_piece, piece_in(probe, arena, i, probe->next));
        op->group = completions;
        start_piece(probe, probe->engine->get, transfer_of(target, &window, piece_sizes[i], op), i,
                    notify);
    }
    await(probe, "completions of gets", completions, NUM_PIECES);
    await(probe, "notices", notices, notify ? NUM_PIECES : 0);
    window_close(probe, &window);
    expect(probe, *notices == (notify ? NUM_PIECES : 0), "a notice too many arrived");
    stop_listening(probe);
    unregister(probe, target);
}

static void tell_written(probe_t *probe, void *arg)
{
    tell(probe, probe->next, arg, sizeof(word_t));
}

/* The target checks the data on the notice, or else on a message from inside the completion. */
static void put_pieces(probe_t *probe, faro_region_t *source, faro_region_t *target, bool notify)
{
    char *arena = address_of(probe, source);
    fill(arena, ARENA, (uint64_t)probe->rank, 0);
    const atomic_size_t *words = listen_for(probe, on_piece_written, cleared(probe, target));
    atomic_size_t *completions = scratch(probe, sizeof *completions);
    window_t window = window_open(probe, target);

    for (size_t i = 0; i < NUM_PIECES; i++) {
        word_t *word = scratch(probe, sizeof *word);
        *word = word_for(i);
        operation_t *op = notify ? operation(probe, wipe_origin, piece_in(probe, arena, i, 0))
                                 : operation(probe, tell_written, word);
        op->group = completions;
        start_piece(probe, probe->engine->put, transfer_of(source, &window, piece_sizes[i], op), i,
                    notify);
    }
    await(probe, "completions of puts", completions, NUM_PIECES);
    await(probe, notify ? "notices" : "messages", words, NUM_PIECES);
    window_close(probe, &window);
    expect(probe, *words == NUM_PIECES, "a notice too many arrived");
    stop_listening(probe);
    unregister(probe, source);
}

static faro_region_t *new_arena(probe_t *probe)
{
    return register_bytes(probe, scratch(probe, ARENA), ARENA);
}

static faro_region_t *allocated_arena(probe_t *probe)
{
    faro_region_t *region;
    must(probe, probe->engine->mem_allocate(probe->engine, ARENA, &region), "mem_allocate");
    return region;
}

static void get_completes_with_data(probe_t *probe)
{
    get_pieces(probe, new_arena(probe), new_arena(probe), false);
}

static void get_notice(probe_t *probe)
{
    get_pieces(probe, new_arena(probe), new_arena(probe), true);
}

static void put_completes_at_target(probe_t *probe)
{
    put_pieces(probe, new_arena(probe), new_arena(probe), false);
}

static void put_notice(probe_t *probe)
{
    put_pieces(probe, new_arena(probe), new_arena(probe), true);
}

static void allocated_memory(probe_t *probe)
{
    get_pieces(probe, allocated_arena(probe), new_arena(probe), true);
    put_pieces(probe, allocated_arena(probe), allocated_arena(probe), false);
}

const promise_t transfer_promises[] = {
    {"transfers", "a get, at any offset and size, completes when its data is here",
     get_completes_with_data, 1},
    {"transfers", "a get's notice comes when it has read all that it needs", get_notice, 1},
    {"transfers", "a put, at any offset and size, completes when its data is there",
     put_completes_at_target, 1},
    {"transfers", "a put's notice comes when its data is there", put_notice, 1},
    {"transfers", "a put does not complete while its data is on its way", check_put_is_not_early,
     2},
    {"transfers", "on a one-sided engine they need no progress at the target", check_one_sided, 2},
    {"transfers", "they work on memory from mem_allocate", allocated_memory, 1},
    {"transfers", "they work past 4 GiB", check_past_4_gib, 1},
    {0},
};
