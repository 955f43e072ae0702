/* A context's parameters and components, without the context. */
#include <faro/info.h>

#include "mca/base/inventory.h"
#include "opal/topology/placement.h"
#include "opal/util/util.h"
#include "shuffler/runtime/config.h"

#include <stdlib.h>

typedef struct report {
    faro_info_t info;
    faro_services_t services;
    faro_config_t config;
    faro_mca_t *mca;
} report_t;

faro_status_t faro_info_create(const faro_options_t *options, faro_info_t **info)
{
    if (info == NULL) {
        return faro_fail(FARO_ERR_INVALID, "faro_info_create has no place for its result");
    }
    report_t *report = calloc(1, sizeof *report);
    if (report == NULL) {
        return faro_fail_no_memory("the list of components");
    }
    report->services.rank = -1;
    faro_status_t status =
        faro_config_load(&report->services, options, &report->config, &report->mca);
    if (status == FARO_OK) {
        status = faro_config_place(&report->config, report->mca, &report->services.placement);
    }
    if (status == FARO_OK) {
        status = faro_mca_inventory(report->mca, &report->info);
    }
    if (status != FARO_OK) {
        faro_info_destroy(&report->info);
        return status;
    }
    *info = &report->info;
    return FARO_OK;
}

void faro_info_destroy(faro_info_t *info)
{
    if (info != NULL) {
        report_t *report = FARO_CONTAINER_OF(info, report_t, info);
        faro_mca_destroy(report->mca);
        faro_placement_destroy(report->services.placement);
        free(report);
    }
}

faro_status_t faro_info_check(faro_info_t *info)
{
    if (info == NULL) {
        return faro_fail(FARO_ERR_INVALID, "faro_info_check was given NULL");
    }
    faro_mca_t *mca = FARO_CONTAINER_OF(info, report_t, info)->mca;
    const faro_status_t status = faro_mca_check_named(mca);
    if (status == FARO_OK) {
        faro_mca_print_warnings(mca);
    }
    return status;
}
