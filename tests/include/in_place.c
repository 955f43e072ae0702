/* A program whose reserve, commit and next are compiled in. It shuffles numbers into few partitions
 * and into many, and prints how many it read back in order. */
#include <faro/faro.h>

#include <stdio.h>
#include <string.h>

#if defined(__OPTIMIZE__) && !defined(faro_reader_next)
#error "the calls are not inline"
#endif

enum { NUMBERS = 200000 };

static faro_status_t write_numbers(faro_shuffler_t *shuffler, uint32_t partitions)
{
    faro_status_t status = FARO_OK;
    for (uint32_t number = 0; number < NUMBERS && status == FARO_OK; number++) {
        faro_slot_t slot;
        status =
            faro_shuffler_reserve(shuffler, number % partitions, number % 9, sizeof number, &slot);
        if (status == FARO_OK) {
            memset(slot.metadata, 0, slot.metadata_size);
            memcpy(slot.payload, &number, sizeof number);
            status = faro_shuffler_commit(shuffler, &slot);
        }
    }
    return status;
}

static faro_status_t count_numbers(faro_shuffler_t *shuffler, uint32_t partition,
                                   uint32_t partitions, unsigned *count)
{
    faro_reader_t *reader = NULL;
    faro_message_t message;
    faro_status_t status = faro_shuffler_extract(shuffler, partition, &reader);
    for (uint32_t number = partition;
         status == FARO_OK && (status = faro_reader_next(reader, &message)) == FARO_OK;
         number += partitions) {
        *count += message.metadata_size == number % 9 && message.payload_size == sizeof number &&
                  memcmp(message.payload, &number, sizeof number) == 0;
    }
    faro_reader_close(reader);
    return status == FARO_END ? FARO_OK : status;
}

static faro_status_t shuffle(faro_context_t *ctx, uint32_t partitions)
{
    faro_shuffler_t *shuffler;
    faro_status_t status = faro_shuffler_create(ctx, 0, partitions, NULL, &shuffler);
    if (status != FARO_OK || (status = write_numbers(shuffler, partitions)) != FARO_OK ||
        (status = faro_shuffler_insert_finished(shuffler)) != FARO_OK ||
        (status = faro_shuffler_wait(shuffler, FARO_FOREVER)) != FARO_OK) {
        return status;
    }
    unsigned count = 0;
    for (uint32_t partition = 0; partition < partitions && status == FARO_OK; partition++) {
        status = count_numbers(shuffler, partition, partitions, &count);
    }
    printf("%u numbers in %u partitions\n", count, partitions);
    return status == FARO_OK ? faro_shuffler_destroy(shuffler) : status;
}

int main(void)
{
    faro_context_t *ctx;
    if (faro_init(NULL, &ctx) != FARO_OK || shuffle(ctx, 3) != FARO_OK ||
        shuffle(ctx, 1000) != FARO_OK || faro_finalize(ctx) != FARO_OK) {
        fprintf(stderr, "%s\n", faro_error_message());
        return 1;
    }
    return 0;
}
