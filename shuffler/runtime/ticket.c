/* Making a ticket, which a bootstrap component serves, and joining a job by one. */
#include <faro/ticket.h>

#include "mca/bootstrap/base/base.h"
#include "shuffler/format/chunk.h"
#include "shuffler/runtime/context.h"

#include <faro/bootstrap_plugin.h>

#include <stdlib.h>

struct faro_ticket {
    faro_joining_t joining;
    faro_services_t services;
    faro_mca_t *mca;
    const faro_bootstrap_ops_t *ops;
    void *server;
    const char *text;
};

static faro_status_t start_server(faro_ticket_t *ticket, const char *host, int size)
{
    faro_plugin_t *provider;
    const faro_status_t status = faro_bootstrap_select(ticket->mca, &provider);
    if (status != FARO_OK) {
        return status;
    }
    ticket->ops = faro_plugin_ops(provider);
    faro_plugin_begin_call();
    return faro_plugin_end_call(
        ticket->ops->ticket_create(provider, host, size, &ticket->server, &ticket->text));
}

faro_status_t faro_ticket_create(const char *host, int size, faro_ticket_t **ticket)
{
    static const faro_framework_t *const frameworks[] = {&faro_bootstrap_framework, NULL};
    if (ticket == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the place for the ticket is NULL");
    }
    if (size < 1 || size > FARO_MAX_RANKS) {
        return faro_fail(FARO_ERR_INVALID, "a ticket is for 1 to %d ranks, not %d", FARO_MAX_RANKS,
                         size);
    }
    faro_ticket_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("a ticket");
    }
    *self = (faro_ticket_t){.joining = {.ticket = "", .rank = -1},
                            .services = {.rank = -1,
                                         .ignores_launcher = faro_launcher_is_inherited(),
                                         .joining = &self->joining}};
    faro_status_t status = faro_mca_create(&self->services, NULL, frameworks, &self->mca);
    if (status != FARO_OK) {
        goto free_ticket;
    }
    status = start_server(self, host, size);
    if (status != FARO_OK) {
        goto destroy_mca;
    }
    *ticket = self;
    return FARO_OK;

destroy_mca:
    faro_mca_destroy(self->mca);
free_ticket:
    free(self);
    return faro_fail_while(status, "cannot make a ticket");
}

const char *faro_ticket_text(const faro_ticket_t *ticket)
{
    return ticket != NULL ? ticket->text : "";
}

void faro_ticket_destroy(faro_ticket_t *ticket)
{
    if (ticket != NULL) {
        ticket->ops->ticket_destroy(ticket->server);
        faro_mca_destroy(ticket->mca);
        free(ticket);
    }
}

faro_status_t faro_init_ticket(const char *text, int rank, const faro_options_t *options,
                               faro_context_t **ctx)
{
    if (text == NULL || ctx == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the ticket, or the place for the context, is NULL");
    }
    if (rank < 0) {
        return faro_fail(FARO_ERR_INVALID, "a ticket has no rank %d", rank);
    }
    return faro_context_create(options, &(faro_origin_t){.ticket = text, .rank = rank}, ctx);
}
