/* Making, finding and mapping nameless shared memory. */
#include <faro/segment.h>

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define HUGE_PAGE ((size_t)2 << 20)
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1; older kernels refuse it, which is harmless */
#endif

/* Processes with the same identity see each other's /proc, and count as one host. */
typedef struct host {
    char boot_id[40];
    char name[72];
    uint64_t pid_namespace;
    uint64_t ipc_namespace;
} host_t;

/* What a faro_segment_address_t holds. */
typedef struct address {
    uint64_t size;
    host_t host;
    int32_t pid;
    int32_t fd;
    uint64_t device;
    uint64_t inode;
} address_t;

static_assert(sizeof(address_t) <= sizeof(faro_segment_address_t), "an address fits its room");

/* A kernel without that sort of namespace has only one. */
static uint64_t namespace_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static faro_status_t identify_host(host_t *host)
{
    static const char path[] = "/proc/sys/kernel/random/boot_id";
    *host = (host_t){.pid_namespace = namespace_of("/proc/self/ns/pid"),
                     .ipc_namespace = namespace_of("/proc/self/ns/ipc")};
    if (gethostname(host->name, sizeof host->name - 1) != 0) {
        return faro_fail_errno(errno, "cannot get the host's name");
    }
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return faro_fail_errno(errno, "cannot open %s", path);
    }
    const int error = read(fd, host->boot_id, sizeof host->boot_id - 1) < 0 ? errno : 0;
    (void)close(fd);
    return error == 0 ? FARO_OK : faro_fail_errno(error, "cannot read %s", path);
}

/* At an address that lets huge pages back it. */
static faro_status_t map(int fd, size_t size, int protection, char **start)
{
    char *raw =
        mmap(NULL, size + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (raw == MAP_FAILED) {
        return faro_fail_errno(errno, "cannot map %zu bytes of shared memory", size);
    }
    const size_t lead = -(uintptr_t)raw & (HUGE_PAGE - 1);
    if (mmap(raw + lead, size, protection, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
        const int error = errno;
        (void)munmap(raw, size + HUGE_PAGE);
        return faro_fail_errno(error, "cannot map %zu bytes of shared memory", size);
    }
    /* These only give back addresses. */
    if (lead > 0) {
        (void)munmap(raw, lead);
    }
    (void)munmap(raw + lead + size, HUGE_PAGE - lead);
    /* Dumping the holes would make them resident. */
    (void)madvise(raw + lead, size, MADV_DONTDUMP);
    *start = raw + lead;
    return FARO_OK;
}

static faro_status_t shape(int fd, size_t size, address_t *address)
{
    /* Passing the limit would raise SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
        return faro_fail_errno(EFBIG, "cannot make %zu bytes of shared memory", size);
    }
    /* The seals promise the reader that no page of its mapping will be cut off. */
    struct stat status;
    if (fchmod(fd, S_IRUSR | S_IWUSR) != 0 || ftruncate(fd, (off_t)size) != 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
        fstat(fd, &status) != 0) {
        return faro_fail_errno(errno, "cannot make %zu bytes of shared memory", size);
    }
    *address = (address_t){
        .pid = getpid(), .fd = fd, .device = status.st_dev, .inode = status.st_ino, .size = size};
    return identify_host(&address->host);
}

faro_status_t faro_segment_create(size_t size, faro_segment_t *segment,
                                  faro_segment_address_t *address)
{
    const int fd = memfd_create("faro-shm", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0) {
        return faro_fail_errno(errno, "cannot make shared memory");
    }
    char *start = NULL;
    address_t own;
    faro_status_t status = shape(fd, size, &own);
    if (status == FARO_OK) {
        status = map(fd, size, PROT_READ | PROT_WRITE, &start);
    }
    if (status != FARO_OK) {
        (void)close(fd);
        return status;
    }
    *segment = (faro_segment_t){.start = start, .size = size, .fd = fd};
    *address = (faro_segment_address_t){0};
    memcpy(address, &own, sizeof own);
    return FARO_OK;
}

static faro_status_t check_host(const host_t *theirs)
{
    host_t ours;
    const faro_status_t status = identify_host(&ours);
    if (status != FARO_OK) {
        return status;
    }
    if (memcmp(ours.boot_id, theirs->boot_id, sizeof ours.boot_id) != 0 ||
        memcmp(ours.name, theirs->name, sizeof ours.name) != 0) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "they are on different hosts");
    }
    if (ours.pid_namespace != theirs->pid_namespace ||
        ours.ipc_namespace != theirs->ipc_namespace) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "they are in separate namespaces");
    }
    return FARO_OK;
}

static bool is_at(const struct stat *status, const address_t *address)
{
    return status->st_dev == address->device && status->st_ino == address->inode &&
           (uint64_t)status->st_size == address->size;
}

/* The descriptor may have come to mean another file, which must not even be opened. */
static faro_status_t open_at(const address_t *address, int mode, int *fd)
{
    char path[64];
    struct stat status;
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", address->pid, address->fd);
    if (stat(path, &status) != 0) {
        return faro_fail_errno(errno, "cannot reach %s", path);
    }
    const int opened = is_at(&status, address) ? open(path, mode | O_CLOEXEC) : -2;
    if (opened == -1) {
        return faro_fail_errno(errno, "cannot open %s", path);
    }
    if (opened >= 0 && fstat(opened, &status) == 0 && is_at(&status, address)) {
        *fd = opened;
        return FARO_OK;
    }
    if (opened >= 0) {
        (void)close(opened);
    }
    return faro_fail(FARO_ERR_NOT_FOUND, "%s is not the peer's shared memory", path);
}

faro_status_t faro_segment_attach(const faro_segment_address_t *address, size_t size, bool writable,
                                  faro_segment_t *segment)
{
    address_t theirs;
    memcpy(&theirs, address, sizeof theirs);
    /* Touching what lies beyond would raise a bus error. */
    if (size > theirs.size) {
        return faro_fail(FARO_ERR_INVALID, "cannot map %zu bytes of shared memory that has %ju",
                         size, (uintmax_t)theirs.size);
    }
    int fd = -1;
    char *start = NULL;
    faro_status_t status = check_host(&theirs.host);
    if (status == FARO_OK) {
        status = open_at(&theirs, writable ? O_RDWR : O_RDONLY, &fd);
    }
    if (status == FARO_OK) {
        status = map(fd, size, writable ? PROT_READ | PROT_WRITE : PROT_READ, &start);
        (void)close(fd);
    }
    if (status == FARO_OK) {
        *segment = (faro_segment_t){.start = start, .size = size, .fd = -1};
    }
    return status;
}

void faro_segment_close(faro_segment_t *segment)
{
    if (segment->start != NULL) {
        (void)munmap(segment->start, segment->size);
        if (segment->fd >= 0) {
            (void)close(segment->fd);
        }
        segment->start = NULL;
    }
}

faro_status_t faro_segment_populate(const faro_segment_t *segment, size_t offset, size_t size)
{
    /* Shared memory seldom gets huge pages by itself, but one small page in each is enough to have
     * them collapsed. Whatever that leaves is allocated below. */
    if (size % HUGE_PAGE == 0) {
        for (size_t at = offset; at < offset + size; at += HUGE_PAGE) {
            (void)fallocate(segment->fd, 0, (off_t)at, 1);
        }
        (void)madvise(segment->start + offset, size, MADV_COLLAPSE);
    }
    while (fallocate(segment->fd, 0, (off_t)offset, (off_t)size) != 0) {
        if (errno != EINTR) {
            const int error = errno;
            faro_segment_evict(segment, offset, size);
            return faro_fail_errno(error, "cannot get %zu bytes of shared memory", size);
        }
    }
    return FARO_OK;
}

void faro_segment_evict(const faro_segment_t *segment, size_t offset, size_t size)
{
    /* It fails only for locked memory, which the program has asked to keep. */
    (void)madvise(segment->start + offset, size, segment->fd >= 0 ? MADV_REMOVE : MADV_DONTNEED);
}
