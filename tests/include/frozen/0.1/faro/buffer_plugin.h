/*
 * For components that bring memory of their own, such as shared memory, and must keep it within the
 * context's `memory_limit`. From any thread. Unless it says otherwise, a call here runs no callback
 * and never spills, so it is allowed under any lock.
 */
#ifndef FARO_BUFFER_PLUGIN_H
#define FARO_BUFFER_PLUGIN_H

#include <faro/buffer.h>

FARO_BEGIN_DECLS

/* How a stretch of host memory counts. */
typedef enum faro_space {
    FARO_SPACE_ABSENT = 0, /* not resident */
    FARO_SPACE_IDLE = 1,   /* resident, but its trim function can give it up at once */
    FARO_SPACE_USED = 2,
    /* Used, but a peer has been asked to let go of it. An allocation that needs the room waits. */
    FARO_SPACE_LEAVING = 3
} faro_space_t;

/* Records a change, whether or not there is room. Call faro_memory_trim after one that made more
 * memory resident. */
FARO_API void faro_memory_move(faro_buffer_manager_t *manager, size_t size, faro_space_t from,
                               faro_space_t to);

/* Whether `size` more bytes of host memory can be used without spilling. */
FARO_API bool faro_memory_has_room(const faro_buffer_manager_t *manager, size_t size);

/* Asked to make at least `amount` idle bytes absent, or all that it has. It may be called under any
 * lock of the library's, and makes no call but faro_memory_move. */
typedef void (*faro_trim_fn)(size_t amount, void *arg);

/* In a component's `init`. The function must work until the component's `close`. */
FARO_API faro_status_t faro_memory_add_trim_function(faro_buffer_manager_t *manager,
                                                     faro_trim_fn trim, void *arg);

/* Frees idle memory until what is resident is within the limit. It runs trim functions. */
FARO_API void faro_memory_trim(faro_buffer_manager_t *manager);

/* A host buffer that counts for nothing, because the memory that it lies in is counted already.
 * `release` may be called under any lock of the library's, and until the component's `close`. */
FARO_API faro_status_t faro_buffer_view(faro_buffer_manager_t *manager, void *data, size_t size,
                                        faro_release_fn release, void *arg, faro_buffer_t **buffer);

/* Asks for views back. A view is wanted from the moment that its `recalled` flag is set, which must
 * outlive it; faro_memory_collect then has shufflers copy or spill what they hold of such views. A
 * view that the program is reading, or has kept, stays. The flag is set with __atomic_store_n.
 * faro_memory_collect may spill. */
FARO_API void faro_buffer_set_recall_flag(faro_buffer_t *view, const bool *recalled);
FARO_API void faro_memory_collect(faro_buffer_manager_t *manager);

FARO_END_DECLS

#endif
