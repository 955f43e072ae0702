/*
 * mpe/shm: ranks of one host read each other's blocks where they were written.
 *
 * A writer has one arena of shared memory for each reader. It cuts blocks, one after another, from
 * the arena's slabs. A slab counts in full against both sides while any block of it is in use.
 *
 *     writer                                       reader
 *     INVITE(address) ---------------------------> maps the arena
 *     <------------------------------------------- ANSWER(slabs, or why not)
 *     LEND(slab, offset) [metadata] -------------> the block goes to the inbox as it is
 *     RECALL(slab), under pressure --------------> copies or spills what it has of the slab
 *     <------------------------------------------- RETURN(slab, blocks), when it has none left
 */
#ifndef FARO_MPE_SHM_H
#define FARO_MPE_SHM_H

#include <faro/segment.h>

#include <faro/buffer_plugin.h>
#include <faro/mpe_plugin.h>

#include <assert.h>
#include <pthread.h>

typedef struct shm_config {
    size_t slab_size;
    size_t threshold;
} shm_config_t;

typedef enum shm_kind {
    SHM_INVITE = 1,
    SHM_ANSWER = 2,
    SHM_LEND = 3,
    SHM_RECALL = 4,
    SHM_RETURN = 5
} shm_kind_t;

typedef struct shm_header {
    uint32_t kind;
    uint32_t slab;
    /* INVITE: the slab size. ANSWER: slabs. LEND, RECALL: which filling of the slab is meant.
     * RETURN: blocks. */
    uint64_t count;
    union {
        faro_segment_address_t address;
        struct {
            faro_envelope_t envelope;
            uint64_t offset;
            uint64_t size;
        } block;
    };
} shm_header_t;

static_assert(sizeof(shm_header_t) <= FARO_MPE_MAX_HEADER, "a message is one header");

/* The same for a writer and a reader. */
typedef struct shm_slab {
    struct shm_arena *arena;
    faro_space_t space;
    uint64_t filling; /* how often it has been started afresh */
    size_t views;     /* buffers of this process that lie in it */
    size_t loans;     /* blocks that were lent, and that the writer has not been told are back */
    /* In a writer, a RECALL is to be sent. In a reader, one has come. */
    bool is_recalled;
} shm_slab_t;

typedef struct shm_arena {
    struct shm_module *module;
    int peer;
    faro_segment_t segment;
    size_t slab_size;
    size_t num_slabs;
    shm_slab_t slabs[];
} shm_arena_t;

typedef struct shm_peer {
    /* For blocks to the peer, and from it. */
    shm_arena_t *outgoing;
    shm_arena_t *incoming;

    bool is_invited;
    bool is_lost;
    size_t usable_slabs; /* of `outgoing`; 0 until the peer has agreed, and once it is lost */
    shm_slab_t *open;    /* from which blocks are being cut */
    size_t cut;

    size_t sent;
    size_t sent_before; /* by shuffles that have ended */
} shm_peer_t;

typedef struct shm_module {
    faro_plugin_t *plugin;
    faro_mpe_base_t *base; /* NULL after finalize */
    faro_buffer_manager_t *buffers;
    size_t slab_size;
    size_t threshold;
    size_t share; /* the most that one arena may hold */
    int rank;
    int size;

    /* Guards the peers and their arenas. Buffers are released under any lock of the library's, so
     * nothing that takes the engine's lock, or may spill or trim, is called under this one. */
    pthread_mutex_t lock;
    /* What `progress` has to do. */
    bool owes_returns;
    bool owes_recalls;
    bool has_recalls;
    shm_peer_t peers[];
} shm_module_t;

/* module.c */

extern const faro_mpe_ops_t faro_mpe_shm_ops;
void faro_mpe_shm_close(faro_plugin_t *plugin);

/* Takes the segment, whatever it returns. */
faro_status_t faro_shm_arena_create(shm_module_t *module, int peer, faro_segment_t segment,
                                    size_t slab_size, shm_arena_t **arena);
/* These two need the module's lock. */
void faro_shm_slab_move(shm_slab_t *slab, faro_space_t space);
void faro_shm_schedule(const shm_module_t *module);
faro_status_t faro_shm_post(const shm_module_t *module, int peer, const shm_header_t *header,
                            const char *text);

/* If `*is_owed`, clears it, and posts what `take` makes of each slab on one side. `take` holds the
 * module's lock, and says whether there is a message. */
typedef enum shm_side { SHM_OUTGOING, SHM_INCOMING } shm_side_t;
void faro_shm_post_each(shm_module_t *module, bool *is_owed, shm_side_t side,
                        bool (*take)(shm_slab_t *slab, shm_header_t *header));

static inline size_t faro_shm_slab_number(const shm_slab_t *slab)
{
    return (size_t)(slab - slab->arena->slabs);
}

static inline size_t faro_shm_slab_offset(const shm_slab_t *slab)
{
    return faro_shm_slab_number(slab) * slab->arena->slab_size;
}

/* invite.c */

void faro_shm_invite(void *arg);
void faro_shm_on_answer(shm_module_t *module, const shm_header_t *header, const faro_am_t *message);
/* A negative `length` takes all of `reason`. */
void faro_shm_log_fallback(const shm_module_t *module, int peer, int length, const char *reason);

/* lender.c */

faro_status_t faro_shm_allocate(void *arg, int rank, size_t size, faro_buffer_t **block);
faro_status_t faro_shm_send(void *arg, faro_parcel_t *parcel, faro_mpe_op_t *op);
void faro_shm_peer_lost(void *arg, int rank);
size_t faro_shm_spill(faro_memory_kind_t kind, size_t amount, void *arg);
void faro_shm_send_recalls(shm_module_t *module);
void faro_shm_on_return(shm_module_t *module, const shm_header_t *header, int peer);

/* borrower.c */

void faro_shm_on_invite(shm_module_t *module, const shm_header_t *header, int peer);
void faro_shm_on_lend(shm_module_t *module, const shm_header_t *header, const faro_am_t *message);
void faro_shm_on_recall(shm_module_t *module, const shm_header_t *header, int peer);
void faro_shm_send_returns(shm_module_t *module);

#endif
