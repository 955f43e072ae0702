/* Ranges in the NVTX domain "faro". NVTX 3 is a header alone, and loads the profiler itself. */
#include "opal/stats/nvtx.h"

#ifdef FARO_HAVE_NVTX

#include "opal/stats/meter.h"

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

/* Like the profiler, it belongs to the process. */
static nvtxDomainHandle_t domain;
static pthread_once_t domain_once = PTHREAD_ONCE_INIT;

static void create_domain(void)
{
    domain = nvtxDomainCreateA("faro");
}

uint64_t faro_nvtx_begin(faro_timer_t timer, uint32_t shuffle)
{
    (void)pthread_once(&domain_once, create_domain); /* fails only for invalid arguments */
    const nvtxEventAttributes_t attributes = {.version = NVTX_VERSION,
                                              .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                              .payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64,
                                              .payload.ullValue = shuffle,
                                              .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                              .message.ascii = faro_timer_name(timer)};
    if (faro_timer_crosses_threads(timer)) {
        return nvtxDomainRangeStartEx(domain, &attributes);
    }
    (void)nvtxDomainRangePushEx(domain, &attributes); /* it gives the depth */
    return 0;
}

void faro_nvtx_end(faro_timer_t timer, uint64_t range)
{
    if (faro_timer_crosses_threads(timer)) {
        nvtxDomainRangeEnd(domain, range);
    } else {
        (void)nvtxDomainRangePop(domain);
    }
}

#else

uint64_t faro_nvtx_begin(faro_timer_t timer, uint32_t shuffle)
{
    (void)timer;
    (void)shuffle;
    return 0;
}

void faro_nvtx_end(faro_timer_t timer, uint64_t range)
{
    (void)timer;
    (void)range;
}

#endif
