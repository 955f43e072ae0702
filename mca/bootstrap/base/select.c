/* Which job a context is to join, through which component, and how long it may wait. */
#include "mca/bootstrap/base/select.h"

#include "opal/util/util.h"

#include <faro/bootstrap_plugin.h>

#define CANCEL_INTERVAL_NS (50 * FARO_NS_PER_MS)

faro_joining_t *faro_bootstrap_joining(const faro_plugin_t *plugin)
{
    return faro_mca_services(faro_plugin_mca(plugin))->joining;
}

const char *faro_bootstrap_ticket(const faro_plugin_t *plugin, int *rank)
{
    const faro_joining_t *joining = faro_bootstrap_joining(plugin);
    if (joining == NULL || joining->ticket == NULL) {
        return NULL;
    }
    if (rank != NULL) {
        *rank = joining->rank;
    }
    return joining->ticket;
}

const char *faro_bootstrap_job_source(const faro_plugin_t *plugin)
{
    faro_launcher_t launcher;
    if (faro_bootstrap_ticket(plugin, NULL) != NULL) {
        return "a ticket";
    }
    if (faro_launcher_detect(&launcher)) {
        return launcher.name;
    }
    return faro_mca_names_components(faro_plugin_mca(plugin), &faro_bootstrap_framework)
               ? "a named bootstrap"
               : NULL;
}

faro_status_t faro_bootstrap_select(faro_mca_t *mca, faro_plugin_t **provider)
{
    faro_plugin_t *const *candidates;
    size_t count;
    const faro_status_t status =
        faro_mca_select(mca, &faro_bootstrap_framework, &candidates, &count);
    if (status != FARO_OK) {
        return status;
    }
    for (size_t i = 0; i < count; i++) {
        const faro_bootstrap_ops_t *ops = faro_plugin_ops(candidates[i]);
        if (ops->ticket_create != NULL || faro_bootstrap_ticket(candidates[i], NULL) == NULL) {
            *provider = candidates[i];
            return FARO_OK;
        }
    }
    return faro_fail(FARO_ERR_NOT_FOUND,
                     "%s takes no ticket, and no other bootstrap component can be used",
                     faro_plugin_name(candidates[0]));
}

faro_status_t faro_bootstrap_find_provider(const faro_plugin_t *user, faro_plugin_t **provider)
{
    if (!faro_bootstrap_has_job(user)) {
        *provider = NULL;
        return FARO_OK;
    }
    return faro_bootstrap_select(faro_plugin_mca(user), provider);
}

faro_status_t faro_bootstrap_query(faro_plugin_t *plugin)
{
    faro_plugin_t *provider;
    return faro_bootstrap_find_provider(plugin, &provider);
}

int64_t faro_bootstrap_timeout_s(const faro_plugin_t *plugin)
{
    return faro_bootstrap_config(faro_plugin_mca(plugin))->timeout_s;
}

faro_status_t faro_bootstrap_check_cancelled(const faro_plugin_t *plugin)
{
    faro_joining_t *joining = faro_bootstrap_joining(plugin);
    if (joining == NULL || joining->is_cancelled == NULL ||
        faro_now_ns() < joining->next_cancel_check_ns) {
        return FARO_OK;
    }
    if (joining->is_cancelled(joining->cancel_arg)) {
        return faro_fail(FARO_ERR_CANCELLED, "the program cancelled the wait for the other ranks");
    }
    joining->next_cancel_check_ns = faro_now_ns() + CANCEL_INTERVAL_NS;
    return FARO_OK;
}
