/* The buffer manager, as the library's own layers see it. Programs have <faro/buffer.h>. */
#ifndef FARO_OPAL_MEMORY_H
#define FARO_OPAL_MEMORY_H

#include "opal/util/list.h"
#include "opal/util/services.h"

#include <faro/buffer_plugin.h>

#include <stdatomic.h>

/* How far data that is on its way may take a rank past its limit, rather than stall the job. */
#define FARO_MEMORY_OVERDRAFT (32 * FARO_MIB)

typedef enum faro_need {
    /* Spills to keep headroom, and fails rather than pass the limit. */
    FARO_NEED_ORDINARY,
    /* The same, for a block that will be written, sent and released. Such blocks are reused among
     * themselves, so that they stay in cache. */
    FARO_NEED_OUTGOING,
    /* The same, but may use the overdraft: the bytes will soon be gone, or fit to be spilled. */
    FARO_NEED_TRANSIT,
    /* Never spills, so it is allowed under the engine's lock. Something else, such as credits,
     * must bound it. */
    FARO_NEED_NOW
} faro_need_t;

struct faro_buffer {
    void *data;
    size_t size;
    atomic_uint references;
    faro_memory_kind_t kind;
    const bool *recalled; /* see faro_buffer_set_recall_flag */
    /* The accelerator's: NULL unless a stream has yet to write the bytes. */
    _Atomic(struct faro_event *) ready;
    _Atomic(struct faro_buffer_registration *) registration; /* see registration.h */

    /* The rest is the manager's. */
    faro_buffer_manager_t *manager;
    faro_link_t link; /* while it is idle */
    bool is_outgoing;
    bool is_disowned;
    unsigned keepers; /* other managers that count for it; under the manager's lock */
    size_t capacity;  /* what it counts for */
    const struct faro_pool_source *source; /* NULL if it wraps the caller's memory */
    faro_release_fn release;
    void *release_arg;
};

static inline bool faro_buffer_is_recalled(const faro_buffer_t *buffer)
{
    return buffer->recalled != NULL && __atomic_load_n(buffer->recalled, __ATOMIC_SEQ_CST);
}

/* How an allocation waits for data in transit: the progress loop, which lies above. */
typedef struct faro_memory_waiter {
    faro_loop_t *loop;
    faro_status_t (*wait)(faro_loop_t *loop, bool (*done)(void *arg), void *arg,
                          int64_t timeout_ms);
    void (*wake)(faro_loop_t *loop);
} faro_memory_waiter_t;

/* A limit of 0 is none. */
faro_status_t faro_memory_create(faro_memory_waiter_t waiter, size_t host_limit,
                                 size_t device_limit, faro_buffer_manager_t **manager);
/* Puts the host pool on the rank's NUMA node. Before the first allocation. */
void faro_memory_place(faro_buffer_manager_t *manager, const faro_placement_t *placement);
/* Frees what is idle. The manager goes with its last buffer or hold, now or later and on any
 * thread, and then calls `on_gone`, unless that is NULL. */
void faro_memory_close(faro_buffer_manager_t *manager, void (*on_gone)(void *arg), void *arg);
/* Keeps the manager, as a buffer does, until faro_memory_drop. */
void faro_memory_hold(faro_buffer_manager_t *manager);
void faro_memory_drop(faro_buffer_manager_t *manager);

faro_status_t faro_memory_allocate(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                                   size_t size, faro_need_t need, faro_buffer_t **buffer);

/* Makes a buffer from the host pool the program's own, so that it counts no more. False for any
 * other buffer. */
bool faro_buffer_disown(faro_buffer_t *buffer);

/* A buffer does not count while other managers keep it, since its own cannot free it. After the
 * last of them it counts again, whether or not there is room, unless only the caller still has it.
 */
void faro_buffer_add_keeper(faro_buffer_t *buffer);
void faro_buffer_remove_keeper(faro_buffer_t *buffer);
/* A buffer around the bytes of `other`, of another manager. If it `counts`, it does so whether or
 * not there is room. */
faro_status_t faro_buffer_borrow(faro_buffer_manager_t *manager, const faro_buffer_t *other,
                                 bool counts, faro_release_fn release, void *arg,
                                 faro_buffer_t **buffer);

/* Count bookkeeping in host memory, whether or not there is room. Neither spills nor takes a
 * lock. */
void faro_memory_charge(faro_buffer_manager_t *manager, size_t size);
void faro_memory_refund(faro_buffer_manager_t *manager, size_t size);

/* Unlike faro_memory_peak, it tells host memory from pinned. */
size_t faro_memory_peak_of_kind(const faro_buffer_manager_t *manager, faro_memory_kind_t kind);

/* Pinned and device memory. The program's first request for either calls `start`, which is to set
 * their allocators. Those may give FARO_END, to be asked again once some memory is freed. */
struct faro_accelerator;
void faro_memory_set_supplier(faro_buffer_manager_t *manager, struct faro_accelerator *supplier,
                              faro_status_t (*start)(struct faro_accelerator *supplier));
struct faro_accelerator *faro_memory_supplier(const faro_buffer_manager_t *manager);
bool faro_memory_has_allocator(faro_buffer_manager_t *manager, faro_memory_kind_t kind);
void faro_memory_lower_limit(faro_buffer_manager_t *manager, faro_memory_kind_t kind, size_t limit);
/* Pinned memory if there is any to be had, or else ordinary host memory. */
faro_status_t faro_memory_allocate_staging(faro_buffer_manager_t *manager, size_t size,
                                           faro_need_t need, faro_buffer_t **buffer);
/* Whether `size` more bytes of `kind` can be used without spilling. */
bool faro_memory_has_room_in(const faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                             size_t size);

/* Spills until the headroom is back, if it can. */
faro_status_t faro_memory_make_room(faro_buffer_manager_t *manager);

/* Adds a spill function at priority 0, with what faro_memory_collect calls. That gives up a few
 * recalled buffers, without spilling, and says whether it found any. */
faro_status_t faro_memory_add_holder(faro_buffer_manager_t *manager, faro_spill_fn spill,
                                     bool (*give_back)(void *arg), void *arg);

/* Between these, no spill function runs on another thread. They nest. */
void faro_memory_lock_spilling(faro_buffer_manager_t *manager);
void faro_memory_unlock_spilling(faro_buffer_manager_t *manager);
/* Whether a spill function has called the caller. */
bool faro_memory_is_in_spill_function(void);

/* For a spill function that has failed: the allocation that called it fails with this status, and
 * this thread's message, unless it finds room elsewhere. */
void faro_memory_spill_failed(faro_buffer_manager_t *manager, faro_status_t status);

/* Counts bytes that cannot be spilled because a peer is working on them. An allocation that needs
 * their room waits for them. */
void faro_memory_transit_begin(faro_buffer_manager_t *manager, size_t size);
void faro_memory_transit_end(faro_buffer_manager_t *manager, size_t size);
/* The same outside a turn of the loop. */
void faro_memory_transit_end_and_wake(faro_buffer_manager_t *manager, size_t size);

#endif
