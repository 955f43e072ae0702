/*
 * Hosts differ in their files and their environment, so any rank may have a warning of its own.
 * Each sends what it has to rank 0, which prints what is new to it, by finalize at the latest. A
 * job with no warnings sends nothing.
 */
#include "shuffler/warnings.h"

#include "mca/comm/base/base.h"
#include "opal/error.h"
#include "opal/log.h"
#include "opal/util.h"

#include <stdlib.h>

struct faro_warning {
    faro_warning_t *next;
    size_t size;
    char text[];
};

typedef struct route {
    faro_context_t *ctx;
    faro_tag_t tag;
} route_t;

static void print_if_new(faro_context_t *ctx, int source, const char *text, size_t size)
{
    for (const faro_warning_t *seen = ctx->warnings; seen != NULL; seen = seen->next) {
        if (seen->size == size && memcmp(seen->text, text, size) == 0) {
            return;
        }
    }
    const faro_services_t speaker = {.rank = source};
    faro_log(&speaker, "warning", "%.*s", (int)size, text);

    faro_warning_t *warning = malloc(sizeof *warning + size);
    if (warning != NULL) { /* or it may be printed again */
        warning->next = ctx->warnings;
        warning->size = size;
        memcpy(warning->text, text, size);
        ctx->warnings = warning;
    }
}

static void on_own_warning(void *ctx, const char *text)
{
    print_if_new(ctx, 0, text, strlen(text));
}

static void on_message(comm_engine_t *engine, const faro_am_t *message, void *ctx)
{
    (void)engine;
    if (message->data_size > 0) {
        print_if_new(ctx, message->source, message->data,
                     faro_min(message->data_size, FARO_ERROR_SIZE));
    }
}

static void send_warning(void *arg, const char *text)
{
    const route_t *route = arg;
    comm_engine_t *engine = faro_comm_internal(route->ctx->engine);
    if (engine->send(engine, 0, route->tag, NULL, 0, text, strlen(text), NULL, NULL) != FARO_OK) {
        faro_log(&route->ctx->services, "warning", "%s", text);
    }
}

faro_status_t faro_warnings_share(faro_context_t *ctx)
{
    /* Before the handler is registered, which from then on has the list to itself. */
    if (ctx->rank == 0) {
        faro_mca_visit_warnings(ctx->mca, on_own_warning, ctx);
    }
    const uint64_t capabilities = ctx->engine->attributes(ctx->engine)->capabilities;
    if ((capabilities & FARO_COMM_CAP_ONE_PROCESS) != 0) {
        return FARO_OK; /* threads all see the same */
    }
    route_t route = {.ctx = ctx};
    const faro_status_t status = faro_comm_claim_tag(ctx->engine, on_message, ctx, &route.tag);
    if (status == FARO_OK && ctx->rank != 0) {
        faro_mca_visit_warnings(ctx->mca, send_warning, &route);
    }
    return status;
}

void faro_warnings_destroy(faro_warning_t *warnings)
{
    while (warnings != NULL) {
        faro_warning_t *next = warnings->next;
        free(warnings);
        warnings = next;
    }
}
