/* Memory at its best, for the baselines: aligned to a huge page, backed by such pages where the
 * system has them, and not yet touched. */
#ifndef FARO_BENCH_PAGES_H
#define FARO_BENCH_PAGES_H

#include <faro/status.h>

faro_status_t pages_map(size_t size, unsigned char **pages);

/* Ignores NULL. */
void pages_unmap(unsigned char *pages, size_t size);

#endif
