/* Memory at its best, for the baselines. */
#include "tools/faro_bench/pages.h"

#include "tools/common/basics.h"

#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>

#define HUGE_PAGE (2 * MIB)

static size_t whole_pages(size_t size)
{
    return size == 0 ? HUGE_PAGE : (size + HUGE_PAGE - 1) & ~(HUGE_PAGE - 1);
}

faro_status_t pages_map(size_t size, unsigned char **pages)
{
    const size_t length = whole_pages(size);
    unsigned char *wide =
        mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (wide == MAP_FAILED) {
        return faro_fail_errno(errno, "cannot map a buffer of %zu bytes", size);
    }
    /* If any of these fails, the memory is still good. */
    const size_t head = -(uintptr_t)wide & (HUGE_PAGE - 1);
    if (head > 0) {
        (void)munmap(wide, head);
    }
    (void)munmap(wide + head + length, HUGE_PAGE - head);
    (void)madvise(wide + head, length, MADV_HUGEPAGE);
    *pages = wide + head;
    return FARO_OK;
}

void pages_unmap(unsigned char *pages, size_t size)
{
    if (pages != NULL) {
        (void)munmap(pages, whole_pages(size));
    }
}
