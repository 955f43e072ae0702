/* The kernels with the 32-byte vectors of AVX2. */
#include "shuffler/table/arrow/kernels.h"

#ifdef __x86_64__
#define KERNELS faro_avx2_kernels
#define KERNEL_TARGET __attribute__((target("avx2")))
#define VECTOR_SIZE 32

#include "shuffler/table/arrow/kernels_template.h"
#endif
