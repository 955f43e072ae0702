/* Choosing a provider, and opening its objects: fabric, domain, address vector, queue, endpoint. */
#include "module.h"

#include <string.h>

/* The oldest interface that has all that we use. */
#define API_VERSION FI_VERSION(1, 9)

/* libfabric frees the names in its hints. */
static bool copy_name(const char *name, char **copy)
{
    return name == NULL || name[0] == '\0' || (*copy = strdup(name)) != NULL;
}

static void ask_for_abilities(struct fi_info *hints)
{
    hints->caps = FI_MSG | FI_RMA;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;  /* for puts */
    hints->domain_attr->threading = FI_THREAD_DOMAIN; /* the base calls one slot at a time */
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED; /* a packet waits for a receive buffer */
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
}

bool faro_ofi_is_provider(const struct fi_info *info, const char *name)
{
    const char *layers = info->fabric_attr->prov_name;
    const size_t length = strcspn(layers, ";");
    return length == strlen(name) && strncmp(layers, name, length) == 0;
}

/* Moves the first provider's entry for loopback, if it has one, to the head of the list. */
static void prefer_loopback(struct fi_info **list)
{
    for (struct fi_info **link = list; *link != NULL; link = &(*link)->next) {
        struct fi_info *entry = *link;
        if (entry->domain_attr->name != NULL && strcmp(entry->domain_attr->name, "lo") == 0 &&
            strcmp(entry->fabric_attr->prov_name, (*list)->fabric_attr->prov_name) == 0) {
            *link = entry->next;
            entry->next = *list;
            *list = entry;
            return;
        }
    }
}

/* The ranks of shm take spin locks in each other's memory. One that is killed may hold one for
 * ever, and its peers then never return from libfabric. */
static faro_status_t pass_over_shm(faro_ofi_t *ofi)
{
    while (ofi->info != NULL && faro_ofi_is_provider(ofi->info, "shm")) {
        struct fi_info *entry = ofi->info;
        ofi->info = entry->next;
        entry->next = NULL;
        ofi->library.freeinfo(entry);
    }
    if (ofi->info == NULL) {
        return faro_fail(FARO_ERR_TRANSPORT,
                         "a ticket's ranks must survive each other, and on libfabric's provider "
                         "shm a death can hang them: let comm_ofi_provider and FI_PROVIDER allow "
                         "another, such as tcp");
    }
    return FARO_OK;
}

static faro_status_t choose_provider(faro_ofi_t *ofi)
{
    const faro_ofi_config_t *config = &ofi->config;
    struct fi_info *hints = ofi->library.dupinfo(NULL);
    if (hints == NULL || !copy_name(config->provider, &hints->fabric_attr->prov_name) ||
        !copy_name(config->domain, &hints->domain_attr->name)) {
        ofi->library.freeinfo(hints);
        return faro_fail_no_memory("libfabric's hints");
    }
    ask_for_abilities(hints);
    const int code = ofi->library.getinfo(API_VERSION, NULL, NULL, 0, hints, &ofi->info);
    ofi->library.freeinfo(hints);
    if (code == -FI_ENODATA) {
        return faro_fail(FARO_ERR_TRANSPORT,
                         "libfabric has no provider of reliable messages and RMA that fits "
                         "comm_ofi_provider=\"%s\", comm_ofi_domain=\"%s\" and FI_PROVIDER; "
                         "`fi_info -t FI_EP_RDM` lists those that it has",
                         config->provider != NULL ? config->provider : "",
                         config->domain != NULL ? config->domain : "");
    }
    if (code != 0) {
        return faro_ofi_fail(ofi, code, "fi_getinfo");
    }
    if (faro_bootstrap_must_survive(ofi->bootstrap) && pass_over_shm(ofi) != FARO_OK) {
        return FARO_ERR_TRANSPORT;
    }
    if (faro_bootstrap_is_on_loopback(ofi->bootstrap)) {
        prefer_loopback(&ofi->info);
    }
    if (ofi->info->ep_attr->max_msg_size < config->packet_size) {
        return faro_fail(FARO_ERR_INVALID,
                         "comm_ofi_packet_size is more than the %zu bytes that %s allows",
                         ofi->info->ep_attr->max_msg_size, ofi->info->fabric_attr->prov_name);
    }
    /* A provider may add these to every operation, and only a put is to wait for its target. */
    ofi->info->tx_attr->op_flags = 0;
    return FARO_OK;
}

/* Where the provider has no descriptor to sleep on, the base takes naps. */
static int open_queue(faro_ofi_t *ofi)
{
    struct fi_cq_attr attributes = {.size = ofi->info->tx_attr->size +
                                            (size_t)ofi->config.receive_buffers,
                                    .format = FI_CQ_FORMAT_MSG,
                                    .wait_obj = FI_WAIT_FD};
    if (fi_cq_open(ofi->domain, &attributes, &ofi->cq, NULL) == 0) {
        if (fi_control(&ofi->cq->fid, FI_GETWAIT, &ofi->wait_fd) != 0) {
            ofi->wait_fd = -1;
        }
        return 0;
    }
    ofi->cq = NULL;
    attributes.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(ofi->domain, &attributes, &ofi->cq, NULL);
}

static faro_status_t open_domain(faro_ofi_t *ofi)
{
    int code = ofi->library.fabric(ofi->info->fabric_attr, &ofi->fabric, NULL);
    if (code != 0) {
        return faro_ofi_fail(ofi, code, "fi_fabric");
    }
    code = fi_domain(ofi->fabric, ofi->info, &ofi->domain, NULL);
    if (code != 0) {
        return faro_ofi_fail(ofi, code, "fi_domain");
    }
    struct fi_av_attr attributes = {.type = ofi->info->domain_attr->av_type,
                                    .count = (size_t)ofi->size};
    code = fi_av_open(ofi->domain, &attributes, &ofi->av, NULL);
    if (code != 0) {
        return faro_ofi_fail(ofi, code, "fi_av_open");
    }
    code = open_queue(ofi);
    return code == 0 ? FARO_OK : faro_ofi_fail(ofi, code, "fi_cq_open");
}

static faro_status_t open_endpoint(faro_ofi_t *ofi)
{
    int code = fi_endpoint(ofi->domain, ofi->info, &ofi->ep, NULL);
    if (code != 0) {
        ofi->ep = NULL;
        return faro_ofi_fail(ofi, code, "fi_endpoint");
    }
    if ((code = fi_ep_bind(ofi->ep, &ofi->av->fid, 0)) != 0 ||
        (code = fi_ep_bind(ofi->ep, &ofi->cq->fid, FI_TRANSMIT | FI_RECV)) != 0) {
        return faro_ofi_fail(ofi, code, "fi_ep_bind");
    }
    code = fi_enable(ofi->ep);
    return code == 0 ? FARO_OK : faro_ofi_fail(ofi, code, "fi_enable");
}

faro_status_t faro_ofi_endpoint_open(faro_ofi_t *ofi)
{
    faro_status_t status = faro_ofi_library_open(&ofi->library);
    if (status != FARO_OK || (status = choose_provider(ofi)) != FARO_OK) {
        return status;
    }
    if ((status = open_domain(ofi)) != FARO_OK || (status = open_endpoint(ofi)) != FARO_OK) {
        return faro_fail_while(status, "cannot open the provider %s on %s",
                               ofi->info->fabric_attr->prov_name, ofi->info->domain_attr->name);
    }
    return FARO_OK;
}

/* Each of libfabric's objects starts with its fid. */
void faro_ofi_close(const faro_ofi_t *ofi, void *object)
{
    const int code = object != NULL ? fi_close(object) : 0;
    if (code != 0) {
        faro_plugin_log(ofi->plugin, FARO_LOG_STEP, "fi_close failed: %s",
                        ofi->library.strerror(-code));
    }
}

void faro_ofi_endpoint_stop(faro_ofi_t *ofi)
{
    faro_ofi_close(ofi, ofi->ep);
    ofi->ep = NULL;
}

void faro_ofi_endpoint_close(faro_ofi_t *ofi)
{
    faro_ofi_close(ofi, ofi->cq);
    faro_ofi_close(ofi, ofi->av);
    faro_ofi_close(ofi, ofi->domain);
    faro_ofi_close(ofi, ofi->fabric);
    if (ofi->info != NULL) {
        ofi->library.freeinfo(ofi->info);
    }
}
