/* Every rank sends the numbers 0 to 999 to partition n % 8, and adds up what it is sent. */
#include <faro/faro.h>

#include <inttypes.h>
#include <stdio.h>

static void check(faro_context_t *ctx, faro_status_t status)
{
    if (status < 0) {
        faro_abort(ctx, 1, faro_error_message());
    }
}

int main(void)
{
    faro_context_t *ctx = NULL;
    faro_shuffler_t *shuffler;
    check(ctx, faro_init(NULL, &ctx));
    check(ctx, faro_shuffler_create(ctx, /* id */ 0, /* partitions */ 8, NULL, &shuffler));

    for (uint32_t n = 0; n < 1000; n++) {
        check(ctx, faro_shuffler_insert(shuffler, n % 8, /* metadata */ NULL, 0, &n, sizeof n));
    }
    check(ctx, faro_shuffler_insert_finished(shuffler));
    check(ctx, faro_shuffler_wait(shuffler, FARO_FOREVER));

    const uint32_t *mine;
    size_t count = faro_shuffler_local_partitions(shuffler, &mine);
    for (size_t i = 0; i < count; i++) {
        faro_reader_t *reader;
        faro_message_t message;
        faro_status_t status;
        uint64_t sum = 0;
        check(ctx, faro_shuffler_extract(shuffler, mine[i], &reader));
        while ((status = faro_reader_next(reader, &message)) == FARO_OK) {
            sum += *(const uint32_t *)message.payload;
        }
        check(ctx, status);
        faro_reader_close(reader);
        printf("rank %d: partition %" PRIu32 " sums to %" PRIu64 "\n", faro_rank(ctx), mine[i],
               sum);
    }

    check(ctx, faro_shuffler_destroy(shuffler));
    check(NULL, faro_finalize(ctx));
    return 0;
}
