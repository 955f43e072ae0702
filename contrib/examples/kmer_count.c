/* Counts the 21-mers of a FASTA file, and prints how many occur once, twice, and so on. The ranks
 * take the sequences in turn, and push each k-mer to the rank that its hash picks. */
#include <faro/faro.h>

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { K = 21, SLOTS = 1 << 22 /* on each rank */, MOST = 100 /* stands for more, too */ };
static uint64_t kmers[SLOTS], counts[SLOTS], distinct, spectrum[MOST + 1];
static const uint64_t MIX = 0x9e3779b97f4a7c15;

static void check(faro_context_t *ctx, faro_status_t status)
{
    if (status < 0) {
        faro_abort(ctx, 1, faro_error_message());
    }
}

static faro_status_t tally(int source, const void *items, size_t count, void *arg)
{
    (void)source, (void)arg;
    for (const uint64_t *kmer = items; count > 0; kmer++, count--) {
        size_t slot = (*kmer * MIX >> 42) % SLOTS;
        while (counts[slot] > 0 && kmers[slot] != *kmer) {
            slot = (slot + 1) % SLOTS;
        }
        kmers[slot] = *kmer;
        if (counts[slot]++ == 0 && ++distinct > SLOTS - SLOTS / 8) {
            return faro_fail(FARO_ERR_LIMIT, "the table of k-mers is full: use more ranks");
        }
    }
    return FARO_OK;
}

int main(int argc, char **argv)
{
    faro_context_t *ctx = NULL;
    faro_aggregator_t *aggregator;
    check(ctx, faro_init(NULL, &ctx));
    FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
    check(ctx, file != NULL ? FARO_OK : faro_fail(FARO_ERR_INVALID, "give a readable FASTA file"));
    check(ctx, faro_aggregator_create(ctx, 0, sizeof(uint64_t), tally, NULL, NULL, &aggregator));

    const int size = faro_size(ctx);
    uint64_t kmer = 0, length = 0;
    for (int c, turn = 0; (c = getc(file)) != EOF;) {
        if (c == '>') {
            turn = (turn + 1) % size;
            while ((c = getc(file)) != EOF && c != '\n') {
            }
            length = 0;
        } else if (turn == faro_rank(ctx) && c != 0 && strchr("ACGT", toupper(c)) != NULL) {
            kmer = (kmer << 2 | (c >> 1 & 3)) % (UINT64_C(1) << 2 * K); /* two bits tell which */
            const int owner = (int)((kmer * MIX >> 22) % (1 << 20)) % size;
            if (++length >= K) {
                check(ctx, faro_aggregator_push(aggregator, &kmer, &owner, 1));
            }
        } else if (!isspace(c)) {
            length = 0;
        }
    }
    check(ctx, !ferror(file) && !fclose(file) ? FARO_OK : faro_fail(FARO_ERR_SYSTEM, "read error"));
    check(ctx, faro_aggregator_end_round(aggregator, NULL));

    for (size_t slot = 0; slot < SLOTS; slot++) {
        spectrum[counts[slot] < MOST ? counts[slot] : MOST]++;
    }
    check(ctx, faro_comm_allreduce(faro_comm_engine(ctx), spectrum, spectrum, MOST + 1, FARO_UINT64,
                                   FARO_REDUCE_SUM));
    for (int times = 1; times <= MOST; times++) {
        if (faro_rank(ctx) == 0 && spectrum[times] > 0) {
            printf("%d %" PRIu64 "\n", times, spectrum[times]);
        }
    }
    check(NULL, faro_finalize(ctx)); /* it destroys the aggregator */
    return 0;
}
