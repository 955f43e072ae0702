/*
 * How a `comm` component brings a datatype module of its own. The base keeps every type's layout
 * itself, and uses that wherever the module gives FARO_ERR_NOT_SUPPORTED.
 *
 * A type is shown to the module when it is first packed or unpacked, after the types that it is
 * made of. Contiguous data never reaches the module. The slots are called as those of
 * faro_comm_ops_t are: one at a time, on a thread that `threads` allows, with the same `module`.
 */
#ifndef FARO_DATATYPE_PLUGIN_H
#define FARO_DATATYPE_PLUGIN_H

#include <faro/datatype.h>

FARO_BEGIN_DECLS

/* `length` elements, one extent apart. It is never empty. Blocks come in arrays, so this struct
 * never grows. */
typedef struct faro_layout_block {
    ptrdiff_t displacement; /* in bytes */
    size_t length;
    void *element;        /* a handle from `create`, or NULL for a scalar */
    faro_scalar_t scalar; /* if `element` is NULL */
} faro_layout_block_t;

/* What every constructor comes down to: a list of blocks, repeated `stride` bytes apart. It and the
 * table grow as the structs of <faro/comm_plugin.h> do. */
typedef struct faro_layout {
    size_t struct_size;
    const faro_layout_block_t *blocks;
    size_t num_blocks; /* at least 1 */
    size_t repeats;    /* at least 1 */
    ptrdiff_t stride;
    /* These hold, whatever the module's own rules of padding would give. */
    ptrdiff_t lower_bound;
    ptrdiff_t extent;
    size_t size;
} faro_layout_t;

/* All four slots are required. */
typedef struct faro_datatype_ops {
    size_t struct_size;

    /* Gives a handle that is not NULL. `layout` is valid during the call only. */
    faro_status_t (*create)(void *module, const faro_layout_t *layout, void **handle);
    /* In any order, and for every handle before the component's `finalize`. A handle is not used
     * once one of its elements has been destroyed. */
    void (*destroy)(void *module, void *handle);

    /* The packed form is the scalars' bytes in order, `size` in all, with nothing added. */
    faro_status_t (*pack)(void *module, void *handle, const void *source, size_t count,
                          void *packed, size_t size);
    faro_status_t (*unpack)(void *module, void *handle, const void *packed, size_t size,
                            void *target, size_t count);
} faro_datatype_ops_t;

FARO_END_DECLS

#endif
