/* Every rank shuffles a table of 1,000 orders by customer, and adds up the amounts that it is sent.
 * The structs are filled in by hand here; any Arrow library exports and imports them. */
#include <faro/faro.h>

#include <inttypes.h>
#include <stdio.h>

enum { ROWS = 1000 };

static void check(faro_context_t *ctx, faro_status_t status)
{
    if (status < 0) {
        faro_abort(ctx, 1, faro_error_message());
    }
}

/* The table is on main's stack, so there is nothing to free. */
static void release_schema(struct ArrowSchema *schema)
{
    schema->release = NULL;
}

static void release_array(struct ArrowArray *array)
{
    array->release = NULL;
}

static int64_t add_amounts(faro_context_t *ctx, struct ArrowArrayStream *stream)
{
    int64_t sum = 0;
    for (struct ArrowArray batch;; batch.release(&batch)) {
        if (stream->get_next(stream, &batch) != 0) {
            faro_abort(ctx, 1, stream->get_last_error(stream));
        }
        if (batch.release == NULL) {
            return sum;
        }
        const int64_t *amounts = batch.children[1]->buffers[1];
        for (int64_t row = 0; row < batch.length; row++) {
            sum += amounts[row];
        }
    }
}

int main(void)
{
    const char *names[] = {"customer", "amount"};
    int64_t values[2][ROWS];
    for (int64_t row = 0; row < ROWS; row++) {
        values[0][row] = row % 50;
        values[1][row] = row;
    }
    struct ArrowSchema fields[2], *field_list[] = {&fields[0], &fields[1]};
    struct ArrowArray columns[2], *column_list[] = {&columns[0], &columns[1]};
    const void *buffers[2][2] = {{NULL, values[0]}, {NULL, values[1]}}, *no_nulls[] = {NULL};
    for (int i = 0; i < 2; i++) {
        fields[i] =
            (struct ArrowSchema){.format = "l", .name = names[i], .release = release_schema};
        columns[i] = (struct ArrowArray){
            .length = ROWS, .n_buffers = 2, .buffers = buffers[i], .release = release_array};
    }
    const struct ArrowSchema schema = {
        .format = "+s", .n_children = 2, .children = field_list, .release = release_schema};
    struct ArrowArray batch = {.length = ROWS,
                               .n_buffers = 1,
                               .n_children = 2,
                               .buffers = no_nulls,
                               .children = column_list,
                               .release = release_array};

    faro_context_t *ctx = NULL;
    faro_table_shuffler_t *shuffler;
    faro_table_options_t options = FARO_TABLE_OPTIONS_INIT;
    options.keys = names;
    options.num_keys = 1;
    check(ctx, faro_init(NULL, &ctx));
    check(ctx, faro_table_shuffler_create(ctx, /* id */ 0, /* partitions */ 4, &schema, &options,
                                          &shuffler));
    check(ctx, faro_table_shuffler_insert(shuffler, &batch));
    check(ctx, faro_table_shuffler_insert_finished(shuffler));
    check(ctx, faro_table_shuffler_wait(shuffler, FARO_FOREVER));

    const uint32_t *mine;
    const size_t count = faro_table_shuffler_local_partitions(shuffler, &mine);
    for (size_t i = 0; i < count; i++) {
        struct ArrowArrayStream stream;
        check(ctx, faro_table_shuffler_extract(shuffler, mine[i], &stream));
        printf("rank %d: partition %" PRIu32 " sums to %" PRId64 "\n", faro_rank(ctx), mine[i],
               add_amounts(ctx, &stream));
        stream.release(&stream);
    }

    check(ctx, faro_table_shuffler_destroy(shuffler));
    check(NULL, faro_finalize(ctx));
    return 0;
}
