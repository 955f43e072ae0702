/* The kernels with 16-byte vectors, which every 64-bit processor has. */
#define KERNELS faro_portable_kernels
#define KERNEL_TARGET
#define VECTOR_SIZE 16

#include "shuffler/table/arrow/kernels_template.h"
