/* Small helpers of the engine's tests. */
#include "tests/mca/comm/base/support.h"

#include <stdio.h>

void note_outcome(comm_engine_t *engine, faro_status_t status, void *arg)
{
    outcome_t *outcome = arg;
    (void)engine;
    outcome->count++;
    outcome->status = status;
    (void)snprintf(outcome->message, sizeof outcome->message, "%s",
                   status != FARO_OK ? faro_error_message() : "");
}

void count_success(comm_engine_t *engine, faro_status_t status, void *arg)
{
    (void)engine;
    ASSERT_OK(status);
    ++*(int *)arg;
}

void count_message(comm_engine_t *engine, const faro_am_t *message, void *arg)
{
    (void)engine;
    (void)message;
    ++*(int *)arg;
}

void await(comm_engine_t *engine, const int *count, int wanted)
{
    while (*count < wanted) {
        if (engine->progress(engine) == 0) {
            ASSERT_OK(engine->wait(engine, FARO_FOREVER));
        }
    }
    ck_assert_int_eq(*count, wanted);
}

int right_of(const comm_engine_t *engine)
{
    return (engine->rank(engine) + 1) % engine->size(engine);
}

int left_of(const comm_engine_t *engine)
{
    return (engine->rank(engine) + engine->size(engine) - 1) % engine->size(engine);
}

unsigned char *pattern(uint64_t stream, size_t size)
{
    unsigned char *bytes = malloc(size + 1);
    ASSERT(bytes != NULL);
    test_random_t random = test_random(stream);
    test_random_fill(&random, bytes, size);
    return bytes;
}

void assert_pattern(const void *bytes, uint64_t stream, size_t size)
{
    unsigned char *expected = pattern(stream, size);
    ASSERT_MSG(size == 0 || memcmp(bytes, expected, size) == 0, "%zu bytes differ", size);
    free(expected);
}

faro_remote_t *share(comm_engine_t *engine, const faro_region_t *region, int peer)
{
    char handle[FARO_COMM_MAX_HANDLE];
    size_t size = 0;
    faro_gathered_t *all = NULL;
    faro_remote_t *remote = NULL;
    ASSERT_OK(engine->mem_pack(engine, region, sizeof handle, handle, &size));
    ASSERT_OK(faro_comm_allgather(engine, handle, size, &all));
    ASSERT_OK(engine->mem_unpack(engine, peer, (const char *)all->data + all->offsets[peer],
                                 all->offsets[peer + 1] - all->offsets[peer], &remote));
    faro_gathered_free(all);
    return remote;
}

faro_region_t *register_bytes(comm_engine_t *engine, void *address, size_t size)
{
    faro_region_t *region = NULL;
    ASSERT_OK(engine->mem_register(engine, address, size, FARO_MEMORY_HOST, &region));
    return region;
}
