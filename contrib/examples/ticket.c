/* Four processes that no launcher started become one job. This one makes the ticket, and forks. */
#include <faro/faro.h>

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 4 };

static int work(const char *ticket, int rank)
{
    faro_context_t *ctx;
    if (faro_init_ticket(ticket, rank, NULL, &ctx) != FARO_OK) {
        (void)fprintf(stderr, "worker %d: %s\n", rank, faro_error_message());
        return 1;
    }
    /* From here on it is as under a launcher: see shuffle.c. */
    printf("rank %d of %d, with %d on its host\n", faro_rank(ctx), faro_size(ctx),
           faro_host_map(ctx)->local_size);
    return faro_finalize(ctx) != FARO_OK;
}

int main(void)
{
    faro_ticket_t *ticket;
    if (faro_ticket_create(/* on loopback */ NULL, WORKERS, &ticket) != FARO_OK) {
        (void)fprintf(stderr, "%s\n", faro_error_message());
        return 1;
    }
    int failed = 0;
    for (int rank = 0; rank < WORKERS && !failed; rank++) {
        const pid_t child = fork();
        if (child == 0) {
            failed = work(faro_ticket_text(ticket), rank);
            _exit(fflush(stdout) != 0 || failed);
        }
        failed = child < 0;
    }
    for (int status; !failed && wait(&status) > 0;) {
        failed = status != 0;
    }
    /* After a failure, this also ends the wait of the other workers. */
    faro_ticket_destroy(ticket);
    return failed;
}
