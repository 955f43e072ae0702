/*
 * A process for the tests of tickets and launchers:  worker [COMMAND...]
 *
 * It runs its arguments, and stops at the first that fails; with none, it runs the lines of its
 * input. It answers each with a line: the name of the status, and the result or the message.
 *
 *     serve SIZE [HOST]   makes a ticket              join RANK TEXT   faro_init_ticket
 *     destroy             destroys it                 init             faro_init
 *     shuffle             once, and checks it         describe         the rank, as JSON
 *     churn               shuffles until one fails    finalize         faro_finalize
 *     fork                leaves a child behind       system COMMAND   runs it in a shell
 *     aggregate ROUNDS    so many rounds, in an aggregator that lasts until finalize
 *     share               a region of rank 0's        start get|put    a transfer with that region
 *     await               the end of the transfer
 *
 * SIGINT cancels a wait for the other ranks.
 */
#include "tests/mca/comm/ucx/workload.h"

#include <faro/collective.h>

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct worker {
    faro_ticket_t *ticket;
    faro_context_t *ctx;
    faro_aggregator_t *aggregator;
    faro_transfer_t transfer;
    atomic_int transfer_status; /* FARO_ERR_AGAIN while it is under way */
    char result[1024];
} worker_t;

static volatile sig_atomic_t is_interrupted;

static void on_interrupt(int signal)
{
    is_interrupted = signal;
}

static bool is_cancelled(void *unused)
{
    (void)unused;
    const bool result = is_interrupted != 0;
    is_interrupted = 0;
    return result;
}

static const faro_options_t options = {.struct_size = sizeof options, .is_cancelled = is_cancelled};

static faro_status_t serve(worker_t *worker, const char *rest)
{
    char *host;
    const int size = (int)strtol(rest, &host, 10);
    const faro_status_t status =
        faro_ticket_create(*host != '\0' ? host + 1 : NULL, size, &worker->ticket);
    (void)snprintf(worker->result, sizeof worker->result, "%s", faro_ticket_text(worker->ticket));
    return status;
}

static faro_status_t destroy(worker_t *worker, const char *rest)
{
    (void)rest;
    faro_ticket_destroy(worker->ticket);
    worker->ticket = NULL;
    return FARO_OK;
}

static faro_status_t join(worker_t *worker, const char *rest)
{
    char *text;
    const int rank = (int)strtol(rest, &text, 10);
    return faro_init_ticket(text, rank, &options, &worker->ctx);
}

static faro_status_t init(worker_t *worker, const char *rest)
{
    (void)rest;
    return faro_init(&options, &worker->ctx);
}

static faro_status_t describe(worker_t *worker, const char *rest)
{
    (void)rest;
    faro_context_t *ctx = worker->ctx;
    const faro_host_map_t *map = faro_host_map(ctx);
    char hosts[256] = "";
    for (int rank = 0; rank < faro_size(ctx); rank++) {
        (void)snprintf(hosts + strlen(hosts), sizeof hosts - strlen(hosts), "%s%d",
                       rank > 0 ? ", " : "", map->host_of[rank]);
    }
    (void)snprintf(worker->result, sizeof worker->result,
                   "{\"rank\": %d, \"size\": %d, \"components\": \"%s\", \"hosts\": [%s], "
                   "\"local_size\": %d, \"memory_limit\": %zu}",
                   faro_rank(ctx), faro_size(ctx), faro_components(ctx), hosts, map->local_size,
                   faro_memory_limit(faro_buffer_manager(ctx), FARO_MEMORY_HOST));
    return FARO_OK;
}

static faro_status_t shuffle(worker_t *worker, const char *rest)
{
    (void)rest;
    return workload_run(worker->ctx);
}

static faro_status_t churn(worker_t *worker, const char *rest)
{
    faro_status_t status;
    while ((status = shuffle(worker, rest)) == FARO_OK) {
    }
    return status;
}

static faro_status_t ignore_items(int source, const void *items, size_t count, void *arg)
{
    (void)source;
    (void)items;
    (void)count;
    (void)arg;
    return FARO_OK;
}

static faro_status_t run_round(const worker_t *worker)
{
    for (int rank = 0; rank < faro_size(worker->ctx); rank++) {
        const faro_status_t status = faro_aggregator_push(worker->aggregator, "x", &rank, 1);
        if (status != FARO_OK) {
            return status;
        }
    }
    return faro_aggregator_end_round(worker->aggregator, NULL);
}

static faro_status_t aggregate(worker_t *worker, const char *rest)
{
    faro_status_t status = FARO_OK;
    if (worker->aggregator == NULL) {
        status = faro_aggregator_create(worker->ctx, UINT32_MAX, 1, ignore_items, NULL, NULL,
                                        &worker->aggregator);
    }
    for (long rounds = strtol(rest, NULL, 10); rounds > 0 && status == FARO_OK; rounds--) {
        status = run_round(worker);
    }
    return status;
}

static faro_status_t finalize(worker_t *worker, const char *rest)
{
    (void)rest;
    worker->aggregator = NULL;
    return faro_finalize(worker->ctx);
}

static faro_status_t share(worker_t *worker, const char *rest)
{
    (void)rest;
    static char bytes[1 << 20];
    comm_engine_t *engine = faro_comm_engine(worker->ctx);
    faro_transfer_t *transfer = &worker->transfer;
    *transfer = (faro_transfer_t){.struct_size = sizeof *transfer, .size = sizeof bytes};
    char handle[FARO_COMM_MAX_HANDLE];
    size_t size;
    faro_gathered_t *all;
    faro_status_t status =
        engine->mem_register(engine, bytes, sizeof bytes, FARO_MEMORY_HOST, &transfer->local);
    if (status != FARO_OK ||
        (status = engine->mem_pack(engine, transfer->local, sizeof handle, handle, &size)) !=
            FARO_OK ||
        (status = faro_comm_allgather(engine, handle, size, &all)) != FARO_OK) {
        return status;
    }
    status = engine->mem_unpack(engine, 0, all->data, all->offsets[1], &transfer->remote);
    faro_gathered_free(all);
    return status;
}

static void end_transfer(comm_engine_t *engine, faro_status_t status, void *worker)
{
    atomic_store(&((worker_t *)worker)->transfer_status, status);
    engine->wake(engine);
}

static faro_status_t start_transfer(worker_t *worker, const char *rest)
{
    comm_engine_t *engine = faro_comm_engine(worker->ctx);
    atomic_store(&worker->transfer_status, FARO_ERR_AGAIN);
    worker->transfer.done = end_transfer;
    worker->transfer.arg = worker;
    return (strcmp(rest, " put") == 0 ? engine->put : engine->get)(engine, &worker->transfer);
}

static faro_status_t await_transfer(worker_t *worker, const char *rest)
{
    (void)rest;
    comm_engine_t *engine = faro_comm_engine(worker->ctx);
    while (atomic_load(&worker->transfer_status) == FARO_ERR_AGAIN) {
        if (engine->progress(engine) == 0) {
            (void)engine->wait(engine, FARO_FOREVER);
        }
    }
    return (faro_status_t)atomic_load(&worker->transfer_status);
}

/* The child destroys its copy of the ticket, as a garbage collector would. It ends with the input.
 */
static faro_status_t leave_child(worker_t *worker, const char *rest)
{
    const pid_t child = fork();
    if (child == 0) {
        (void)destroy(worker, rest);
        (void)poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, -1);
        _exit(0);
    }
    return child > 0 ? FARO_OK : faro_fail_errno(errno, "cannot fork");
}

static faro_status_t run_in_shell(worker_t *worker, const char *rest)
{
    (void)worker;
    /* NOLINTNEXTLINE(cert-env33-c): what system() passes on is under test */
    return system(rest) == 0 ? FARO_OK : faro_fail(FARO_ERR_SYSTEM, "the command failed");
}

static faro_status_t run(worker_t *worker, const char *line)
{
    static const struct {
        const char *name;
        faro_status_t (*run)(worker_t *worker, const char *rest);
    } commands[] = {{"serve", serve},
                    {"destroy", destroy},
                    {"join", join},
                    {"init", init},
                    {"describe", describe},
                    {"shuffle", shuffle},
                    {"churn", churn},
                    {"finalize", finalize},
                    {"fork", leave_child},
                    {"system", run_in_shell},
                    {"aggregate", aggregate},
                    {"share", share},
                    {"start", start_transfer},
                    {"await", await_transfer}};
    const size_t length = strcspn(line, " ");
    for (size_t i = 0; i < sizeof commands / sizeof commands[0]; i++) {
        if (strlen(commands[i].name) == length && strncmp(line, commands[i].name, length) == 0) {
            return commands[i].run(worker, line + length);
        }
    }
    return faro_fail(FARO_ERR_INVALID, "there is no such command");
}

static const char *name_of(faro_status_t status)
{
    switch (status) {
#define NAME_CASE(name, number, text)                                                              \
    case name:                                                                                     \
        return #name;
        FARO_STATUS_LIST(NAME_CASE)
    }
    return "unknown";
}

static bool answer(worker_t *worker, const char *line)
{
    worker->result[0] = '\0';
    const faro_status_t status = run(worker, line);
    char *text = strdup(status == FARO_OK ? worker->result : faro_error_message());
    if (text == NULL) {
        return false;
    }
    for (char *c = text; (c = strchr(c, '\n')) != NULL;) {
        *c = ' ';
    }
    /* One write keeps the ranks' lines apart. MPICH takes away the buffer of stdout. */
    const int written = dprintf(STDOUT_FILENO, "%s %s\n", name_of(status), text);
    free(text);
    return written > 0 && status == FARO_OK;
}

int main(int argc, char **argv)
{
    static worker_t worker;
    if (signal(SIGINT, on_interrupt) == SIG_ERR) {
        return 1;
    }
    for (int i = 1; i < argc; i++) {
        if (!answer(&worker, argv[i])) {
            return 1;
        }
    }
    for (char line[1024]; argc == 1 && fgets(line, sizeof line, stdin) != NULL;) {
        line[strcspn(line, "\n")] = '\0';
        (void)answer(&worker, line);
    }
    faro_ticket_destroy(worker.ticket);
    return 0;
}
