/* The generic datatype module, as the rest of the engine sees it. */
#ifndef FARO_MCA_COMM_DATATYPE_H
#define FARO_MCA_COMM_DATATYPE_H

#include "opal/util/services.h"

#include <faro/comm_plugin.h>

/* The datatypes of one engine. */
typedef struct faro_datatypes faro_datatypes_t;

/* What engine->datatypes points to. */
extern const faro_datatype_table_t faro_datatype_table;

/* `ops` is the component's own module, or NULL. It is entered under the loop's lock, and only where
 * faro_loop_may_enter. */
faro_status_t faro_datatypes_create(faro_loop_t *loop, const faro_datatype_ops_t *ops, void *module,
                                    faro_datatypes_t **datatypes);
/* Frees the types that are left too. It comes before the component's finalize. */
void faro_datatypes_destroy(faro_datatypes_t *datatypes);
/* Defined by the engine. */
faro_datatypes_t *faro_comm_datatypes(comm_engine_t *engine);

/* Whether the type lives as long as these do, if it is retained. */
bool faro_datatype_is_of(const faro_datatype_t *type, const faro_datatypes_t *datatypes);
void faro_datatype_retain(faro_datatype_t *type);
/* NULL is ignored. */
void faro_datatype_release(faro_datatype_t *type);

/* Copies `size` bytes, from `offset` in the packed order of the elements at `address`. */
void faro_datatype_gather(const faro_datatype_t *type, const void *address, size_t offset,
                          size_t size, void *packed);
void faro_datatype_scatter(const faro_datatype_t *type, void *address, size_t offset, size_t size,
                           const void *packed);
/* The same between two layouts, which must not overlap. */
void faro_datatype_copy(const faro_datatype_t *target_type, void *target, size_t target_offset,
                        const faro_datatype_t *source_type, const void *source,
                        size_t source_offset, size_t size);

#endif
