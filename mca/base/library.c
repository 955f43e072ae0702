/* dlopen, with a distinct reason for each way in which it can go wrong. */
#include "mca/base/library.h"

#include "mca/base/span.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

typedef ElfW(Ehdr) elf_header_t;
typedef ElfW(Phdr) elf_segment_t;
typedef ElfW(Sym) elf_symbol_t;

static faro_status_t unreadable(void)
{
    faro_error_set_errno(errno, "the file cannot be read");
    return FARO_ERR_PLUGIN;
}

static bool read_at(int fd, uint64_t offset, size_t size, void *bytes)
{
    return offset <= INT64_MAX && pread(fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

static bool lies_within(uint64_t offset, uint64_t size, uint64_t file_size)
{
    return offset <= file_size && size <= file_size - offset;
}

static bool is_complete(int fd, const elf_header_t *header, uint64_t file_size)
{
    for (size_t i = 0; i < header->e_phnum; i++) {
        elf_segment_t segment;
        if (!read_at(fd, header->e_phoff + i * sizeof segment, sizeof segment, &segment) ||
            (segment.p_type == PT_LOAD &&
             !lies_within(segment.p_offset, segment.p_filesz, file_size))) {
            return false;
        }
    }
    return true;
}

static faro_status_t check_contents(int fd)
{
    struct stat about;
    if (fstat(fd, &about) != 0) {
        return unreadable();
    }
    elf_header_t header;
    if (!S_ISREG(about.st_mode) || !read_at(fd, 0, sizeof header, &header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
        return faro_fail(FARO_ERR_PLUGIN, "the file is not a shared library");
    }
    if (header.e_ident[EI_CLASS] != (sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32)) {
        return faro_fail(FARO_ERR_PLUGIN, "it was built for another word size");
    }
    if (header.e_type != ET_DYN) {
        return faro_fail(FARO_ERR_PLUGIN,
                         "the file is not a shared library: it was linked without -shared");
    }
    if (!is_complete(fd, &header, (uint64_t)about.st_size)) {
        return faro_fail(FARO_ERR_PLUGIN, "the file is truncated: it ends after %jd bytes",
                         (intmax_t)about.st_size);
    }
    return FARO_OK;
}

/* dlopen would block on a FIFO, and die of SIGBUS on a library that was cut short. */
static faro_status_t check_file(const char *path)
{
    const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        return unreadable();
    }
    const faro_status_t status = check_contents(fd);
    (void)close(fd); /* nothing was written */
    return status;
}

/* The loader tells only in words what went wrong. */
static faro_status_t explain(const char *path, const char *complaint)
{
    const char *about_it = faro_after_prefix(complaint, path);
    const char *kind = "the loader refuses it";
    if (strstr(complaint, "undefined symbol") != NULL) {
        kind = "it has an unresolved symbol";
    } else if (strstr(complaint, "cannot open shared object file") != NULL) {
        /* This is also what glibc says of a library for another processor. */
        kind = about_it == NULL ? "a library that it needs is missing"
                                : "it was built for another processor";
    }
    return faro_fail(FARO_ERR_PLUGIN, "%s (%s)", kind,
                     about_it != NULL ? about_it + strspn(about_it, ": ") : complaint);
}

static faro_status_t find_object(void *handle, const char *symbol, const void **object,
                                 size_t *size)
{
    const void *address = dlsym(handle, symbol);
    if (address == NULL) {
        return faro_fail(FARO_ERR_PLUGIN, "it has no descriptor: it does not export %s", symbol);
    }
    Dl_info info;
    void *found = NULL;
    const elf_symbol_t *entry = dladdr1(address, &info, &found, RTLD_DL_SYMENT) != 0 ? found : NULL;
    if (entry == NULL || ELF64_ST_TYPE(entry->st_info) != STT_OBJECT) {
        return faro_fail(FARO_ERR_PLUGIN, "it has no descriptor: %s is not a variable", symbol);
    }
    *object = address;
    *size = entry->st_size;
    return FARO_OK;
}

static void restore_handler(int number, const struct sigaction *before)
{
    struct sigaction now;
    if (sigaction(number, NULL, &now) == 0 && now.sa_handler != before->sa_handler) {
        (void)sigaction(number, before, NULL); /* it has been accepted once */
    }
}

/* Some libraries take signals as they are loaded, whether or not they are ever used: UCX swallows
 * SIGHUP, and catches the faults on a stack of its own. The signals are the program's. */
static void *open_keeping_signals(const char *path)
{
    /* Or a second thread could take a library's handlers for the program's. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct sigaction handlers[NSIG] = {0};
    stack_t stack;

    pthread_mutex_lock(&lock);
    for (int number = 1; number < NSIG; number++) {
        (void)sigaction(number, NULL, &handlers[number]); /* some numbers are no signals */
    }
    const bool knows_stack = sigaltstack(NULL, &stack) == 0;
    /* NOW, so that an unresolved symbol shows here; NODELETE, since unloading libmpi crashes. */
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    for (int number = 1; number < NSIG; number++) {
        restore_handler(number, &handlers[number]);
    }
    if (knows_stack) {
        (void)sigaltstack(&stack, NULL); /* refused only while it is in use, and so unchanged */
    }
    pthread_mutex_unlock(&lock);
    return handle;
}

faro_status_t faro_library_load(const char *path, const char *symbol, const void **object,
                                size_t *size)
{
    faro_status_t status = check_file(path);
    if (status != FARO_OK) {
        return status;
    }
    void *handle = open_keeping_signals(path);
    if (handle == NULL) {
        const char *complaint = dlerror();
        return explain(path, complaint != NULL ? complaint : "no reason given");
    }
    status = find_object(handle, symbol, object, size);
    (void)dlclose(handle); /* it only drops a count */
    return status;
}
