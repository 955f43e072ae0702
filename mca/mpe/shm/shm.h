/*
 * mpe/shm: ranks of one host read each other's blocks where they were written.
 *
 * A writer has one arena of shared memory for each reader, and cuts blocks of whole pages from it.
 *
 *     writer                                       reader
 *     INVITE(address) ---------------------------> maps the arena
 *     <------------------------------------------- ANSWER(slabs, or why not)
 *     LEND(offset, size) [metadata] -------------> the block goes to the inbox as it is
 *     <------------------------------------------- RETURN(pages), once it has been released
 *
 * A block counts against the rank that holds a buffer for it. What is on loan is idle memory to its
 * writer, which can unmap it at any time. So a writer never needs its reader in order to make room.
 */
#ifndef FARO_MPE_SHM_H
#define FARO_MPE_SHM_H

#include "arena.h"
#include "pace.h"

#include <faro/hosts.h>
#include <faro/mpe_plugin.h>

#include <assert.h>
#include <pthread.h>

typedef struct shm_config {
    size_t slab_size;
    size_t threshold;
} shm_config_t;

typedef enum shm_kind { SHM_INVITE = 1, SHM_ANSWER = 2, SHM_LEND = 3, SHM_RETURN = 4 } shm_kind_t;

enum { SHM_RUNS_PER_RETURN = 24 };

typedef struct shm_header {
    uint64_t kind;
    /* INVITE: the slab size. ANSWER: slabs. RETURN: runs. */
    uint64_t count;
    union {
        faro_segment_address_t address;
        struct {
            faro_envelope_t envelope;
            uint64_t offset;
            uint64_t size;
        } block;
        shm_pages_t runs[SHM_RUNS_PER_RETURN];
    };
} shm_header_t;

static_assert(sizeof(shm_header_t) <= FARO_MPE_MAX_HEADER, "a message is one header");

/* A rank of this host that this one has written to or heard from. */
typedef struct shm_peer {
    struct shm_module *module;
    struct shm_peer *next;
    int rank;

    /* For blocks to the peer. Its `loans` are the pages that the peer has not returned. */
    shm_arena_t outgoing;
    bool is_invited;
    bool is_lost;
    size_t usable_slabs; /* 0 until the peer has agreed, and once it is lost */
    size_t sent;

    /* For blocks from the peer. Its `loans` are the pages that are ready to be returned. */
    shm_arena_t incoming;
    size_t pages_to_return;
} shm_peer_t;

typedef struct shm_module {
    faro_plugin_t *plugin;
    faro_buffer_manager_t *buffers;
    const faro_host_map_t *hosts;
    size_t slab_size;
    size_t threshold;
    size_t share; /* the most that one arena may hold */

    /* Guards all that follows. Buffers are released under any lock of the library's, so nothing
     * that takes the engine's lock, or may spill or trim, is called under this one. */
    pthread_mutex_t lock;
    faro_mpe_base_t *base; /* NULL after finalize */
    shm_pace_t pace;
    shm_peer_t *peers;   /* a list, to which peers are only added, at its head */
    void *peers_by_rank; /* a tsearch tree */
} shm_module_t;

/* module.c */

extern const faro_mpe_ops_t faro_mpe_shm_ops;
void faro_mpe_shm_close(faro_plugin_t *plugin);

/* These two need the module's lock. The second gives NULL for a rank on another host, and if there
 * is no memory. */
shm_peer_t *faro_shm_find_peer(const shm_module_t *module, int rank);
shm_peer_t *faro_shm_need_peer(shm_module_t *module, int rank);

faro_status_t faro_shm_post(const shm_module_t *module, int rank, const shm_header_t *header,
                            const char *text);

/* invite.c */

/* With the engine's lock, and without the module's. */
void faro_shm_invite(shm_peer_t *peer);
void faro_shm_on_invite(shm_module_t *module, const shm_header_t *header, int rank);
void faro_shm_on_answer(shm_module_t *module, const shm_header_t *header, const faro_am_t *message);
/* A negative `length` takes all of `reason`. */
void faro_shm_log_fallback(const shm_module_t *module, int rank, int length, const char *reason);

/* lender.c */

faro_status_t faro_shm_allocate(void *arg, int rank, size_t size, faro_buffer_t **block);
faro_status_t faro_shm_send(void *arg, faro_parcel_t *parcel, faro_mpe_op_t *op);
void faro_shm_on_return(shm_module_t *module, const shm_header_t *header, int rank);
void faro_shm_peer_lost(void *arg, int rank);

/* borrower.c */

void faro_shm_on_lend(shm_module_t *module, const shm_header_t *header, const faro_am_t *message);
void faro_shm_send_returns(void *arg);

#endif
