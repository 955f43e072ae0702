/* How often this rank has opened each channel id. Consecutive ids with equal counts take no more
 * memory than one. */
#ifndef FARO_MCA_MPE_USES_H
#define FARO_MCA_MPE_USES_H

#include <faro/status.h>

/* All zeros is a table in which every count is 0. */
typedef struct faro_mpe_uses {
    void *pages; /* a tsearch tree */
} faro_mpe_uses_t;

uint32_t faro_mpe_uses_get(const faro_mpe_uses_t *uses, uint32_t id);
/* A failure changes no count. */
faro_status_t faro_mpe_uses_set(faro_mpe_uses_t *uses, uint32_t id, uint32_t count);
void faro_mpe_uses_cleanup(faro_mpe_uses_t *uses);

#endif
