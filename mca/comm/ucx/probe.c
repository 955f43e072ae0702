/* What UCX would find out only by failing, and would not explain. */
#include "module.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* UCX has closed what it had opened by the time that it fails, and a worker takes about this many.
 */
enum { SPARE_DESCRIPTORS = 24 };

/* The kernel adds 0 to the word, atomically, and wakes nobody. */
static bool is_writable_at(uintptr_t address)
{
    uint32_t unused = 0;
    return syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, NULL,
                   address - address % sizeof unused,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0)) >= 0;
}

bool faro_ucx_is_writable(const void *bytes, size_t size)
{
    return is_writable_at((uintptr_t)bytes) && is_writable_at((uintptr_t)bytes + size - 1);
}

static bool lacks_descriptors(void)
{
    int opened[SPARE_DESCRIPTORS];
    int count = 0;
    while (count < SPARE_DESCRIPTORS && (opened[count] = eventfd(0, EFD_CLOEXEC)) >= 0) {
        count++;
    }
    const bool lacks = count < SPARE_DESCRIPTORS && (errno == EMFILE || errno == ENFILE);
    while (count > 0) {
        (void)close(opened[--count]);
    }
    return lacks;
}

faro_status_t faro_ucx_fail_to_open(ucs_status_t code, const char *what, const char *advice)
{
    struct rlimit limit;
    if (lacks_descriptors() && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        return faro_fail(FARO_ERR_TRANSPORT,
                         "%s failed: %s; the process has run out of file descriptors: raise "
                         "`ulimit -n`, which is %ju",
                         what, ucs_status_string(code), (uintmax_t)limit.rlim_cur);
    }
    return faro_fail(code == UCS_ERR_NO_MEMORY ? FARO_ERR_NO_MEMORY : FARO_ERR_TRANSPORT,
                     "%s failed: %s%s", what, ucs_status_string(code), advice);
}
