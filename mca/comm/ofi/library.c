/*
 * Loading libfabric, only once this component has been selected. Every context opens every plugin,
 * and the libraries of some providers sleep for 0.2 s as they are loaded.
 */
#include "module.h"

#include <dlfcn.h>
#include <string.h>

#define SONAME "libfabric.so.1"

/* Stores the function's address in the function pointer at `slot`. */
static bool find(void *handle, const char *name, void *slot)
{
    const void *function = dlsym(handle, name);
    memcpy(slot, &function, sizeof function);
    return function != NULL;
}

faro_status_t faro_ofi_library_open(faro_ofi_library_t *library)
{
    /* The loader's own search comes first, so that a cluster's modules can choose another. */
    void *handle;
    if (faro_plugin_open_library(SONAME, &handle) != FARO_OK &&
        faro_plugin_open_library(FARO_OFI_LIBDIR "/" SONAME, &handle) != FARO_OK) {
        return faro_fail_while(FARO_ERR_NOT_FOUND, "cannot load libfabric");
    }
    if (!find(handle, "fi_getinfo", &library->getinfo) ||
        !find(handle, "fi_dupinfo", &library->dupinfo) ||
        !find(handle, "fi_freeinfo", &library->freeinfo) ||
        !find(handle, "fi_fabric", &library->fabric) ||
        !find(handle, "fi_strerror", &library->strerror)) {
        return faro_fail(FARO_ERR_NOT_FOUND, "cannot use " SONAME ": %s", dlerror());
    }
    return FARO_OK;
}

faro_status_t faro_ofi_fail(const faro_ofi_t *ofi, ssize_t code, const char *call)
{
    return faro_fail(code == -FI_ENOMEM ? FARO_ERR_NO_MEMORY : FARO_ERR_TRANSPORT, "%s failed: %s",
                     call, ofi->library.strerror((int)-code));
}
