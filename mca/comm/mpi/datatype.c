/* The datatype module of comm/mpi: layouts as MPI datatypes, packed by the library. */
#include "comm_mpi.h"

#include <limits.h>
#include <stdlib.h>

/* A handle points to one, since an MPI_Datatype need not be a pointer. */
typedef struct twin {
    MPI_Datatype type;
} twin_t;

static MPI_Datatype element_type(const faro_layout_block_t *block)
{
    const MPI_Datatype scalars[] = {
        [FARO_BYTE] = MPI_BYTE,       [FARO_INT8] = MPI_INT8_T,     [FARO_UINT8] = MPI_UINT8_T,
        [FARO_INT16] = MPI_INT16_T,   [FARO_UINT16] = MPI_UINT16_T, [FARO_INT32] = MPI_INT32_T,
        [FARO_UINT32] = MPI_UINT32_T, [FARO_INT64] = MPI_INT64_T,   [FARO_UINT64] = MPI_UINT64_T,
        [FARO_FLOAT] = MPI_FLOAT,     [FARO_DOUBLE] = MPI_DOUBLE};
    const twin_t *element = block->element;
    return element != NULL ? element->type : scalars[block->scalar];
}

/* Every count is at most the size, so one test covers MPI's `int`. Layouts that stand still or run
 * backwards are left to the base too: Open MPI reads a stride of -1 as "the element's extent". */
static bool suits_mpi(const faro_layout_t *layout)
{
    for (size_t i = 0; i < layout->num_blocks; i++) {
        if (layout->blocks[i].element == NULL && layout->blocks[i].scalar > FARO_DOUBLE) {
            return false;
        }
    }
    return layout->size <= INT_MAX && layout->extent > 0 &&
           (layout->repeats == 1 || layout->stride > 0);
}

static faro_status_t make_blocks(const faro_layout_t *layout, MPI_Datatype *type)
{
    int *lengths = calloc(layout->num_blocks, sizeof *lengths);
    MPI_Aint *displacements = calloc(layout->num_blocks, sizeof *displacements);
    MPI_Datatype *elements = calloc(layout->num_blocks, sizeof(MPI_Datatype));
    faro_status_t status = FARO_OK;
    if (lengths == NULL || displacements == NULL || elements == NULL) {
        status = faro_fail_no_memory("an MPI datatype");
    } else {
        for (size_t i = 0; i < layout->num_blocks; i++) {
            lengths[i] = (int)layout->blocks[i].length;
            displacements[i] = layout->blocks[i].displacement;
            elements[i] = element_type(&layout->blocks[i]);
        }
        status = faro_mpi_check(
            MPI_Type_create_struct((int)layout->num_blocks, lengths, displacements, elements, type),
            "MPI_Type_create_struct");
    }
    free(elements);
    free(displacements);
    free(lengths);
    return status;
}

static void free_type(MPI_Datatype *type)
{
    if (*type != MPI_DATATYPE_NULL) {
        (void)MPI_Type_free(type); /* fails only for a bad handle */
    }
}

static faro_status_t make_type(const faro_layout_t *layout, MPI_Datatype *type)
{
    MPI_Datatype blocks = MPI_DATATYPE_NULL;
    MPI_Datatype repeated = MPI_DATATYPE_NULL;
    faro_status_t status = make_blocks(layout, &blocks);
    if (status == FARO_OK && layout->repeats > 1) {
        status = faro_mpi_check(
            MPI_Type_create_hvector((int)layout->repeats, 1, layout->stride, blocks, &repeated),
            "MPI_Type_create_hvector");
    }
    if (status == FARO_OK) {
        status = faro_mpi_check(MPI_Type_create_resized(layout->repeats > 1 ? repeated : blocks,
                                                        layout->lower_bound, layout->extent, type),
                                "MPI_Type_create_resized");
    }
    free_type(&repeated);
    free_type(&blocks);
    return status == FARO_OK ? faro_mpi_check(MPI_Type_commit(type), "MPI_Type_commit") : status;
}

/* The standard lets a library add to what it packs, or convert it. */
static faro_status_t check_packed_size(const faro_mpi_t *mpi, MPI_Datatype type, size_t size)
{
    int packed_size = 0;
    const faro_status_t status =
        faro_mpi_check(MPI_Pack_size(1, type, mpi->comm, &packed_size), "MPI_Pack_size");
    return status == FARO_OK && (size_t)packed_size != size ? FARO_ERR_NOT_SUPPORTED : status;
}

static void twin_destroy(void *module, void *handle)
{
    (void)module;
    twin_t *twin = handle;
    free_type(&twin->type);
    free(twin);
}

static faro_status_t twin_create(void *module, const faro_layout_t *layout, void **handle)
{
    if (!suits_mpi(layout)) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    twin_t *twin = malloc(sizeof *twin);
    if (twin == NULL) {
        return faro_fail_no_memory("an MPI datatype");
    }
    twin->type = MPI_DATATYPE_NULL;
    faro_status_t status = make_type(layout, &twin->type);
    if (status == FARO_OK) {
        status = check_packed_size(module, twin->type, layout->size);
    }
    if (status != FARO_OK) {
        twin_destroy(module, twin);
        return status;
    }
    *handle = twin;
    return FARO_OK;
}

static faro_status_t twin_pack(void *module, void *handle, const void *source, size_t count,
                               void *packed, size_t size)
{
    const faro_mpi_t *mpi = module;
    const twin_t *twin = handle;
    int position = 0;
    if (size > INT_MAX) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    return faro_mpi_check(
        MPI_Pack(source, (int)count, twin->type, packed, (int)size, &position, mpi->comm),
        "MPI_Pack");
}

static faro_status_t twin_unpack(void *module, void *handle, const void *packed, size_t size,
                                 void *target, size_t count)
{
    const faro_mpi_t *mpi = module;
    const twin_t *twin = handle;
    int position = 0;
    if (size > INT_MAX) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    return faro_mpi_check(
        MPI_Unpack(packed, (int)size, &position, target, (int)count, twin->type, mpi->comm),
        "MPI_Unpack");
}

const faro_datatype_ops_t faro_mpi_datatype_ops = {
    .struct_size = sizeof(faro_datatype_ops_t),
    .create = twin_create,
    .destroy = twin_destroy,
    .pack = twin_pack,
    .unpack = twin_unpack,
};
