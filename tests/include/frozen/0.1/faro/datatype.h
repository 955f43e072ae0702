/*
 * Datatypes: layouts of scalars in memory, with the meanings that MPI gives the same names. They
 * are made and used through engine->datatypes, from any thread. A type never changes, needs no
 * commit, and may be freed while other types, regions or transfers still use it. It belongs to the
 * engine that made it, and ends with that at the latest.
 */
#ifndef FARO_DATATYPE_H
#define FARO_DATATYPE_H

#include <faro/status.h>

FARO_BEGIN_DECLS

struct comm_engine;
typedef struct faro_datatype faro_datatype_t;

/* Types nest no deeper than this. */
enum { FARO_DATATYPE_MAX_DEPTH = 128 };

typedef enum faro_scalar {
    FARO_BYTE = 0,
    FARO_INT8 = 1,
    FARO_UINT8 = 2,
    FARO_INT16 = 3,
    FARO_UINT16 = 4,
    FARO_INT32 = 5,
    FARO_UINT32 = 6,
    FARO_INT64 = 7,
    FARO_UINT64 = 8,
    FARO_FLOAT = 9,
    FARO_DOUBLE = 10
} faro_scalar_t;

typedef struct faro_datatype_table {
    size_t struct_size;

    /* The predefined type, which need not be freed; NULL for a value that is no scalar. */
    faro_datatype_t *(*scalar)(struct comm_engine *engine, faro_scalar_t scalar);

    /* Constructors. Strides and displacements count extents of `element`; those of hvector and
     * structure count bytes. Arrays are copied. Unless it holds a resized type, a type has its
     * extent padded to its strictest alignment. A size or bound past PTRDIFF_MAX is FARO_ERR_LIMIT.
     */
    faro_status_t (*contiguous)(struct comm_engine *engine, size_t count, faro_datatype_t *element,
                                faro_datatype_t **type);
    faro_status_t (*vector)(struct comm_engine *engine, size_t count, size_t block_length,
                            ptrdiff_t stride, faro_datatype_t *element, faro_datatype_t **type);
    faro_status_t (*hvector)(struct comm_engine *engine, size_t count, size_t block_length,
                             ptrdiff_t stride, faro_datatype_t *element, faro_datatype_t **type);
    faro_status_t (*indexed)(struct comm_engine *engine, size_t count, const size_t *block_lengths,
                             const ptrdiff_t *displacements, faro_datatype_t *element,
                             faro_datatype_t **type);
    faro_status_t (*indexed_block)(struct comm_engine *engine, size_t count, size_t block_length,
                                   const ptrdiff_t *displacements, faro_datatype_t *element,
                                   faro_datatype_t **type);
    faro_status_t (*structure)(struct comm_engine *engine, size_t count,
                               const size_t *block_lengths, const ptrdiff_t *displacements,
                               faro_datatype_t *const *elements, faro_datatype_t **type);
    faro_status_t (*resized)(struct comm_engine *engine, faro_datatype_t *element,
                             ptrdiff_t lower_bound, ptrdiff_t extent, faro_datatype_t **type);
    /* NULL and predefined types are ignored. */
    void (*free)(struct comm_engine *engine, faro_datatype_t *type);

    /* The bytes of data in one element. */
    size_t (*size)(struct comm_engine *engine, const faro_datatype_t *type);
    void (*bounds)(struct comm_engine *engine, const faro_datatype_t *type, ptrdiff_t *lower_bound,
                   ptrdiff_t *extent);
    /* Whether any number of elements lie in memory as they would be packed. */
    bool (*is_contiguous)(struct comm_engine *engine, const faro_datatype_t *type);
    /* Whether the two hold the same sequence of scalars, whatever their layouts. It takes constant
     * time: the sequences are compared by their sizes and a 61-bit fingerprint. */
    bool (*match)(struct comm_engine *engine, const faro_datatype_t *a, const faro_datatype_t *b);

    faro_status_t (*packed_size)(struct comm_engine *engine, size_t count,
                                 const faro_datatype_t *type, size_t *size);
    /* Both work at `*position` in `packed`, and advance it. What does not fit is refused whole. */
    faro_status_t (*pack)(struct comm_engine *engine, const void *source, size_t count,
                          const faro_datatype_t *type, void *packed, size_t packed_size,
                          size_t *position);
    faro_status_t (*unpack)(struct comm_engine *engine, const void *packed, size_t packed_size,
                            size_t *position, void *target, size_t count,
                            const faro_datatype_t *type);
    /* A local copy between two layouts of the same packed size, which must not overlap. */
    faro_status_t (*reshape)(struct comm_engine *engine, const void *source, size_t source_count,
                             const faro_datatype_t *source_type, void *target, size_t target_count,
                             const faro_datatype_t *target_type);
} faro_datatype_table_t;

FARO_END_DECLS

#endif
