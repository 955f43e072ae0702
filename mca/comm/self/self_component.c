/* The descriptor of comm/self, and when it offers itself. */
#include "self.h"

static faro_status_t query(faro_plugin_t *plugin, int *priority)
{
    const char *source = faro_bootstrap_job_source(plugin);
    const bool wanted =
        faro_plugin_is_named(plugin) ||
        (faro_comm_must_adopt(plugin) && faro_comm_adopted(plugin, FARO_ADOPT_THREADS));
    (void)priority;
    if (faro_bootstrap_ticket(plugin, NULL) != NULL) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "it cannot join a ticket's job");
    }
    if (!wanted && source != NULL) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED,
                         "under %s it would make each process a job of its own; set comm=self if "
                         "that is meant",
                         source);
    }
    return FARO_OK;
}

FARO_API const faro_component_t faro_mca_comm_self_component = {
    FARO_COMM_COMPONENT,
    .name = "self",
    .ops = &faro_comm_self_ops,
    .version = FARO_VERSION,
    .description = "Ranks that are threads of one process",
    .priority = 10,
    .query = query,
};
