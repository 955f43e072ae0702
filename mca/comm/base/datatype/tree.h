/*
 * What a datatype is made of, for the files of the generic module.
 *
 * A type is a node of one shape: a list of blocks, repeated at a stride. A vector is one block
 * repeated, a struct is many blocks once, and each block points to the node of its element. Nothing
 * is flattened, so a type costs what its constructor's arguments do.
 */
#ifndef FARO_MCA_COMM_DATATYPE_TREE_H
#define FARO_MCA_COMM_DATATYPE_TREE_H

#include "mca/comm/base/datatype/datatype.h"
#include "opal/util/list.h"

#include <stdatomic.h>

/* A sequence of scalars as a polynomial's value, and the power that shifts what follows it. */
typedef struct faro_signature {
    uint64_t value;
    uint64_t shift;
} faro_signature_t;

typedef struct faro_type_block {
    faro_datatype_t *element;
    size_t length;
    ptrdiff_t displacement;
    size_t packed_end; /* of this block in one repeat: what a seek searches */
} faro_type_block_t;

typedef struct faro_span {
    ptrdiff_t low;
    ptrdiff_t high;
} faro_bounds_t;

struct faro_datatype {
    size_t size;
    ptrdiff_t lower_bound;
    ptrdiff_t extent;
    faro_bounds_t data; /* where the bytes lie, whatever the bounds say */
    size_t alignment;
    bool has_markers; /* its bounds were set by `resized`, and outrank those of plain data */
    bool is_dense;    /* one element is one run of bytes, in packed order */
    unsigned depth;
    faro_signature_t signature;

    /* Only blocks that hold data are kept. */
    faro_type_block_t *blocks;
    size_t num_blocks;
    size_t repeats;
    ptrdiff_t stride;

    /* NULL for a scalar, which is shared by all engines and is not counted. */
    faro_datatypes_t *owner;
    atomic_size_t references;
    faro_link_t link;
    /* In the component's module; guarded by the loop's lock. */
    void *handle;
    bool is_declined;

    faro_scalar_t scalar; /* if there is no owner */
};

/* Whether any number of elements are one run of bytes, which starts at `data.low`. */
static inline bool faro_datatype_is_run(const faro_datatype_t *type)
{
    return type->is_dense && type->extent == (ptrdiff_t)type->size;
}

/* measure.c */

faro_datatype_t *faro_datatype_scalar(comm_engine_t *engine, faro_scalar_t scalar);
/* Drops the blocks that hold no data, and derives the rest of the node from its layout. */
faro_status_t faro_datatype_measure(faro_datatype_t *type);
/* The packed size of `count` elements, if every byte of them can be addressed. */
faro_status_t faro_datatype_measure_array(const faro_datatype_t *type, size_t count, size_t *size);
faro_status_t faro_datatype_fail_overflow(void);

/* build.c: the constructors of faro_datatype_table_t. */

faro_status_t faro_datatype_contiguous(comm_engine_t *engine, size_t count,
                                       faro_datatype_t *element, faro_datatype_t **type);
faro_status_t faro_datatype_vector(comm_engine_t *engine, size_t count, size_t block_length,
                                   ptrdiff_t stride, faro_datatype_t *element,
                                   faro_datatype_t **type);
faro_status_t faro_datatype_hvector(comm_engine_t *engine, size_t count, size_t block_length,
                                    ptrdiff_t stride, faro_datatype_t *element,
                                    faro_datatype_t **type);
faro_status_t faro_datatype_indexed(comm_engine_t *engine, size_t count,
                                    const size_t *block_lengths, const ptrdiff_t *displacements,
                                    faro_datatype_t *element, faro_datatype_t **type);
faro_status_t faro_datatype_indexed_block(comm_engine_t *engine, size_t count, size_t block_length,
                                          const ptrdiff_t *displacements, faro_datatype_t *element,
                                          faro_datatype_t **type);
faro_status_t faro_datatype_structure(comm_engine_t *engine, size_t count,
                                      const size_t *block_lengths, const ptrdiff_t *displacements,
                                      faro_datatype_t *const *elements, faro_datatype_t **type);
faro_status_t faro_datatype_resized(comm_engine_t *engine, faro_datatype_t *element,
                                    ptrdiff_t lower_bound, ptrdiff_t extent,
                                    faro_datatype_t **type);

/* store.c */

/* Takes over a measured node, which then holds a reference to each of its elements. */
void faro_datatypes_add(faro_datatypes_t *datatypes, faro_datatype_t *type);
/* Through the component's module. FARO_ERR_NOT_SUPPORTED leaves the work to the generic one. */
faro_status_t faro_datatype_module_pack(const faro_datatype_t *type, const void *source,
                                        size_t count, void *packed);
faro_status_t faro_datatype_module_unpack(const faro_datatype_t *type, const void *packed,
                                          void *target, size_t count);

#endif
