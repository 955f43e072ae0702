/* dlopen, with a distinct reason for each way in which it can go wrong. */
#include "mca/base/library.h"

#include "opal/util/util.h"

#include <faro/plugin.h>

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

/* dlopen would block on a FIFO. */
static faro_status_t check_file(const char *path)
{
    struct stat about;
    if (stat(path, &about) != 0) {
        faro_error_set_errno(errno, "the file cannot be read");
        return FARO_ERR_PLUGIN;
    }
    return S_ISREG(about.st_mode) ? FARO_OK
                                  : faro_fail(FARO_ERR_PLUGIN, "it is not a regular file");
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

faro_status_t faro_plugin_open_library(const char *name, void **handle)
{
    void *opened = open_keeping_signals(name);
    if (opened == NULL) {
        return faro_fail(FARO_ERR_NOT_FOUND, "%s", dlerror());
    }
    *handle = opened;
    return FARO_OK;
}

faro_status_t faro_library_load(const char *path, const char *symbol, const void **object)
{
    const faro_status_t status = check_file(path);
    if (status != FARO_OK) {
        return status;
    }
    void *handle = open_keeping_signals(path);
    if (handle == NULL) {
        const char *complaint = dlerror();
        return explain(path, complaint != NULL ? complaint : "no reason given");
    }
    const void *found = dlsym(handle, symbol);
    (void)dlclose(handle); /* it only drops a count */
    if (found == NULL) {
        return faro_fail(FARO_ERR_PLUGIN, "it has no descriptor: it does not export %s", symbol);
    }
    *object = found;
    return FARO_OK;
}
