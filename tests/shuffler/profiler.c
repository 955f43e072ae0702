/* A profiler for NVTX_INJECTION64_PATH, which prints each call that it gets. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <faro/status.h>

#include <stdatomic.h>
#include <stdio.h>

static nvtxDomainHandle_t create_domain(const char *name)
{
    printf("nvtx domain %s\n", name);
    return NULL;
}

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes)
{
    (void)domain;
    printf("nvtx push %s\n", attributes->message.ascii);
    return 0;
}

static int pop(nvtxDomainHandle_t domain)
{
    (void)domain;
    printf("nvtx pop\n");
    return 0;
}

static nvtxRangeId_t start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes)
{
    static atomic_uint last;
    (void)domain;
    const unsigned id = atomic_fetch_add(&last, 1) + 1;
    printf("nvtx start %s %u\n", attributes->message.ascii, id);
    return id;
}

static void end(nvtxDomainHandle_t domain, nvtxRangeId_t id)
{
    (void)domain;
    printf("nvtx end %u\n", (unsigned)id);
}

/* NOLINTBEGIN(readability-identifier-naming): NVTX looks for this name. */
FARO_API int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
/* NOLINTEND(readability-identifier-naming) */
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size)) {
        return 0;
    }
    *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
    *table[NVTX_CBID_CORE2_DomainRangeStartEx] = (NvtxFunctionPointer)start;
    *table[NVTX_CBID_CORE2_DomainRangeEnd] = (NvtxFunctionPointer)end;
    return 1;
}
