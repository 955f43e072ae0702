/* Breadth-first search from vertex 0 of a made-up graph. Vertex v belongs to rank v % size, and
 * each round of the aggregator is one level: a rank that hears of a new vertex pushes its
 * neighbours. */
#include <faro/faro.h>

#include <inttypes.h>
#include <stdio.h>

enum { VERTICES = 1000003, DEGREE = 3 };

typedef struct search {
    faro_aggregator_t *aggregator;
    uint32_t size;
    uint64_t found;      /* on this rank, at this level */
    bool seen[VERTICES]; /* by v / size */
} search_t;

static void check(faro_context_t *ctx, faro_status_t status)
{
    if (status < 0) {
        faro_abort(ctx, 1, faro_error_message());
    }
}

static faro_status_t visit(int source, const void *items, size_t count, void *arg)
{
    (void)source;
    search_t *search = arg;
    const uint32_t *vertices = items;
    faro_status_t status = FARO_OK;
    for (size_t i = 0; i < count && status == FARO_OK; i++) {
        const uint64_t v = vertices[i];
        if (search->seen[v / search->size]) {
            continue;
        }
        search->seen[v / search->size] = true;
        search->found++;
        uint32_t neighbours[DEGREE];
        int owners[DEGREE];
        for (uint64_t k = 0; k < DEGREE; k++) {
            neighbours[k] = (uint32_t)((v * v + (k + 1) * v + 7 * k + 1) % VERTICES);
            owners[k] = (int)(neighbours[k] % search->size);
        }
        status = faro_aggregator_push(search->aggregator, neighbours, owners, DEGREE);
    }
    return status;
}

int main(void)
{
    static search_t search;
    faro_context_t *ctx = NULL;
    check(ctx, faro_init(NULL, &ctx));
    search.size = (uint32_t)faro_size(ctx);
    check(ctx, faro_aggregator_create(ctx, /* id */ 0, sizeof(uint32_t), visit, &search, NULL,
                                      &search.aggregator));

    const uint32_t root = 0;
    const int owner = 0;
    check(ctx, faro_aggregator_push(search.aggregator, &root, &owner, faro_rank(ctx) == 0 ? 1 : 0));
    for (uint64_t level = 0, pushed = 1; pushed > 0; level++) {
        search.found = 0;
        check(ctx, faro_aggregator_end_round(search.aggregator, &pushed));
        check(ctx, faro_comm_allreduce(faro_comm_engine(ctx), &search.found, &search.found, 1,
                                       FARO_UINT64, FARO_REDUCE_SUM));
        if (faro_rank(ctx) == 0 && search.found > 0) {
            printf("level %" PRIu64 ": %" PRIu64 " vertices\n", level, search.found);
        }
    }

    check(ctx, faro_aggregator_destroy(search.aggregator));
    check(NULL, faro_finalize(ctx));
    return 0;
}
