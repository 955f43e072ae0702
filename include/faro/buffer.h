/*
 * Buffers, and the manager that holds a context to its memory limit.
 *
 * All message data lives in buffers. Every call here may come from any thread. Those that may
 * spill do disk I/O and run spill functions: do not call them with a lock held that a spill
 * function needs. A buffer is valid until it is released, even after faro_finalize.
 */
#ifndef FARO_BUFFER_H
#define FARO_BUFFER_H

#include <faro/status.h>

FARO_BEGIN_DECLS

typedef struct faro_buffer faro_buffer_t;
typedef struct faro_buffer_manager faro_buffer_manager_t;

/* Host and pinned memory count against `memory_limit`, device memory against
 * `device_memory_limit`. */
typedef enum faro_memory_kind {
    FARO_MEMORY_HOST = 0,
    FARO_MEMORY_PINNED = 1,
    FARO_MEMORY_DEVICE = 2
} faro_memory_kind_t;

/* The accelerator's own stream, such as a cudaStream_t. NULL is its default stream. */
typedef void *faro_stream_t;

/* It may run under the library's locks: of Faro's calls it may make only those that release. */
typedef void (*faro_release_fn)(void *data, size_t size, void *arg);

/* A buffer from the pools, 64-byte aligned, with one reference. May spill. FARO_ERR_LIMIT if it
 * cannot fit even then. */
FARO_API faro_status_t faro_buffer_allocate(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                                            size_t size, faro_buffer_t **buffer);

/* A buffer around the caller's memory, which counts against the limit until `release` (or NULL)
 * is called, on any thread, after the last reference has gone. May spill. */
FARO_API faro_status_t faro_buffer_wrap(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                                        void *data, size_t size, faro_release_fn release, void *arg,
                                        faro_buffer_t **buffer);

/* Adds a reference, and returns the buffer. */
FARO_API faro_buffer_t *faro_buffer_retain(faro_buffer_t *buffer);
/* Drops a reference. NULL is ignored. */
FARO_API void faro_buffer_release(faro_buffer_t *buffer);

FARO_API void *faro_buffer_data(const faro_buffer_t *buffer);
FARO_API size_t faro_buffer_size(const faro_buffer_t *buffer);
FARO_API faro_memory_kind_t faro_buffer_kind(const faro_buffer_t *buffer);

/* Sharing the budget: counts memory that the program holds by its own means. Reserving may spill,
 * and gives FARO_ERR_LIMIT if the bytes cannot fit even then. */
FARO_API faro_status_t faro_memory_reserve(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                                           size_t size);
/* FARO_ERR_INVALID for more than is reserved. */
FARO_API faro_status_t faro_memory_release(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                                           size_t size);

/* The limit that `kind` counts against, the bytes that count now, and the most that ever did. */
FARO_API size_t faro_memory_limit(const faro_buffer_manager_t *manager, faro_memory_kind_t kind);
FARO_API size_t faro_memory_used(const faro_buffer_manager_t *manager, faro_memory_kind_t kind);
FARO_API size_t faro_memory_peak(const faro_buffer_manager_t *manager, faro_memory_kind_t kind);

/* Spills just what is over the limits. `spilled` may be NULL. */
FARO_API faro_status_t faro_memory_spill_excess(faro_buffer_manager_t *manager, size_t *spilled);

/* Where a pool gets its memory. The manager keeps what it gets for reuse, until it needs room. */
typedef struct faro_allocator {
    size_t struct_size;
    void *arg;
    /* At least 64-byte aligned. */
    faro_status_t (*allocate)(void *arg, size_t size, void **data);
    void (*free)(void *arg, void *data, size_t size);
} faro_allocator_t;

/* From now on the pool of `kind` draws on `allocator`, which is copied, and must work until
 * faro_finalize has returned, every buffer has been released and every reader closed. Memory always
 * goes back to the allocator that it came from. */
FARO_API faro_status_t faro_memory_set_allocator(faro_buffer_manager_t *manager,
                                                 faro_memory_kind_t kind,
                                                 const faro_allocator_t *allocator);

/* Asked to give up `amount` bytes of `kind`, by releasing buffers or reservations. Returns the
 * bytes that it gave up, 0 if it has none. It runs on the thread that needs the room, never beside
 * another spill function of the same manager. That thread may be in the middle of an insert, so it
 * must not insert, wait, or destroy a shuffler. */
typedef size_t (*faro_spill_fn)(faro_memory_kind_t kind, size_t amount, void *arg);

/* Functions of higher priority are asked first; shufflers have priority 0. */
FARO_API faro_status_t faro_memory_add_spill_function(faro_buffer_manager_t *manager, int priority,
                                                      faro_spill_fn spill, void *arg);
/* Once this returns, the function is not running on another thread. */
FARO_API faro_status_t faro_memory_remove_spill_function(faro_buffer_manager_t *manager,
                                                         faro_spill_fn spill, void *arg);

FARO_END_DECLS

#endif
