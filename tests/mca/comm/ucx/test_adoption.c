/* Faro on a UCP context and worker of the program's own. */
#include "tests/support/harness.h"
#include "workload.h"

#include <faro/adopt_ucx.h>

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#define ADOPTION_TEST(sentence) RANK_TEST_AS(sentence, .engines = "ucx", .ranks = "2")

enum { PROGRAMS_AM_ID = 1, PROGRAMS_TAG = 77 };

typedef struct program {
    uint64_t features;
    ucp_context_h context;
    ucp_worker_h worker;
    faro_context_t *faro;
    atomic_int num_messages;
    atomic_bool is_done;
} program_t;

static void start_ucx(program_t *program, uint64_t features, ucs_thread_mode_t mode)
{
    *program = (program_t){.features = features};
    const ucp_params_t params = {.field_mask =
                                     UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
                                 .features = features,
                                 .mt_workers_shared = mode == UCS_THREAD_MODE_MULTI};
    ASSERT(ucp_init(&params, NULL, &program->context) == UCS_OK);
    const ucp_worker_params_t worker_params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                               .thread_mode = mode};
    ASSERT(ucp_worker_create(program->context, &worker_params, &program->worker) == UCS_OK);
}

static void end_ucx(program_t *program)
{
    ucp_worker_destroy(program->worker);
    ucp_cleanup(program->context);
}

static faro_status_t adopt(const program_t *program, const char *am_id, faro_context_t **ctx)
{
    const faro_options_t options =
        test_options(SETTING_LIST({"mpe", "tag"}, {"comm_ucx_am_id", am_id}));
    return faro_init_ucx(program->context, program->worker, program->features, &options, ctx);
}

static faro_threads_t threads_of(faro_context_t *ctx)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    return engine->attributes(engine)->threads;
}

static void await(const program_t *program, ucs_status_ptr_t request)
{
    ASSERT(!UCS_PTR_IS_ERR(request));
    if (request != NULL) {
        while (ucp_request_check_status(request) == UCS_INPROGRESS) {
            (void)ucp_worker_progress(program->worker);
        }
        ASSERT(ucp_request_check_status(request) == UCS_OK);
        ucp_request_free(request);
    }
}

ADOPTION_TEST(each_thread_mode_of_the_worker_has_its_level_and_shuffles)
{
    (void)ctx;
    static const struct {
        ucs_thread_mode_t mode;
        faro_threads_t threads;
    } levels[] = {{UCS_THREAD_MODE_SINGLE, FARO_THREADS_FUNNELED},
                  {UCS_THREAD_MODE_SERIALIZED, FARO_THREADS_SERIALIZED},
                  {UCS_THREAD_MODE_MULTI, FARO_THREADS_ANY}};
    for (size_t i = 0; i < sizeof levels / sizeof levels[0]; i++) {
        program_t program;
        start_ucx(&program, FARO_UCX_FEATURES, levels[i].mode);
        ASSERT_OK(adopt(&program, "250", &program.faro));
        ck_assert_int_eq(threads_of(program.faro), levels[i].threads);
        ASSERT_OK(workload_run(program.faro));
        ASSERT_OK(faro_finalize(program.faro));
        end_ucx(&program);
    }
}

static ucs_status_t count_message(void *arg, const void *header, size_t header_size, void *data,
                                  size_t size, const ucp_am_recv_param_t *param)
{
    (void)header;
    (void)header_size;
    (void)data;
    (void)size;
    (void)param;
    ((program_t *)arg)->num_messages++;
    return UCS_OK;
}

static ucp_ep_h connect_to_self(const program_t *program)
{
    ucp_address_t *address;
    size_t size;
    ucp_ep_h ep;
    ASSERT(ucp_worker_get_address(program->worker, &address, &size) == UCS_OK);
    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                    .address = address};
    ASSERT(ucp_ep_create(program->worker, &params, &ep) == UCS_OK);
    ucp_worker_release_address(program->worker, address);
    return ep;
}

ADOPTION_TEST(the_programs_handler_endpoint_and_request_outlive_faro)
{
    (void)ctx;
    static const ucp_request_param_t plain;
    program_t program;
    start_ucx(&program, UCP_FEATURE_AM | UCP_FEATURE_TAG, UCS_THREAD_MODE_SINGLE);
    const ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                          UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                          UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                            .id = PROGRAMS_AM_ID,
                                            .cb = count_message,
                                            .arg = &program};
    ASSERT(ucp_worker_set_am_recv_handler(program.worker, &handler) == UCS_OK);
    ucp_ep_h ep = connect_to_self(&program);
    char word[6] = "";
    void *wildcard = ucp_tag_recv_nbx(program.worker, word, sizeof word, 0, 0, &plain);

    ASSERT_OK(adopt(&program, "250", &program.faro));
    ASSERT_OK(workload_run(program.faro));
    ASSERT_OK(faro_finalize(program.faro));

    ck_assert_int_eq(program.num_messages, 0);
    await(&program, ucp_am_send_nbx(ep, PROGRAMS_AM_ID, NULL, 0, "x", 1, &plain));
    await(&program, ucp_tag_send_nbx(ep, "still", sizeof word, PROGRAMS_TAG, &plain));
    await(&program, wildcard);
    ck_assert_str_eq(word, "still");
    while (program.num_messages == 0) {
        (void)ucp_worker_progress(program.worker);
    }
    await(&program, ucp_ep_close_nbx(ep, &plain));
    end_ucx(&program);
}

static void shuffle_or_poll(int index, void *arg)
{
    program_t *program = arg;
    if (index == 0) {
        for (int round = 0; round < 3; round++) {
            ASSERT_OK(workload_run(program->faro));
        }
        ASSERT_OK(faro_finalize(program->faro));
        program->is_done = true;
    }
    while (!program->is_done) {
        if (ucp_worker_progress(program->worker) == 0) {
            (void)sched_yield();
        }
    }
}

ADOPTION_TEST(another_thread_may_progress_the_worker_throughout)
{
    (void)ctx;
    program_t program;
    start_ucx(&program, FARO_UCX_FEATURES, UCS_THREAD_MODE_MULTI);
    ASSERT_OK(adopt(&program, "250", &program.faro));
    test_run_threads(2, shuffle_or_poll, &program);
    end_ucx(&program);
}

static void count_am(comm_engine_t *engine, const faro_am_t *message, void *arg)
{
    (void)engine;
    ck_assert_mem_eq(message->data, "early", 6);
    ((program_t *)arg)->num_messages++;
}

ADOPTION_TEST(the_programs_own_progress_runs_no_callback_of_faro)
{
    program_t program;
    start_ucx(&program, FARO_UCX_FEATURES, UCS_THREAD_MODE_SINGLE);
    ASSERT_OK(adopt(&program, "250", &program.faro));
    comm_engine_t *engine = faro_comm_engine(program.faro);
    ASSERT_OK(engine->tag_register(engine, 0, count_am, &program));
    ASSERT_OK(faro_barrier(program.faro));
    ASSERT_OK(faro_barrier(ctx));

    if (faro_rank(ctx) == 0) {
        ASSERT_OK(engine->send(engine, 1, 0, NULL, 0, "early", 6, NULL, NULL));
    } else {
        while (ucp_worker_progress(program.worker) == 0) {
            test_sleep_ms(1);
        }
        ck_assert_int_eq(program.num_messages, 0);
    }
    ASSERT_OK(faro_finalize(program.faro));
    ck_assert_int_eq(program.num_messages, faro_rank(ctx));
    end_ucx(&program);
}

ADOPTION_TEST(two_contexts_share_a_worker_only_with_ids_of_their_own)
{
    (void)ctx;
    program_t program;
    faro_context_t *second;
    start_ucx(&program, FARO_UCX_FEATURES, UCS_THREAD_MODE_MULTI);
    ASSERT_OK(adopt(&program, "250", &program.faro));
    ASSERT_FAILS(FARO_ERR_EXISTS, adopt(&program, "250", &second), "comm_ucx_am_id");
    ASSERT_OK(adopt(&program, "251", &second));
    ASSERT_OK(workload_run(program.faro));
    ASSERT_OK(workload_run(second));
    ASSERT_OK(faro_finalize(program.faro));
    ASSERT_OK(workload_run(second));
    ASSERT_OK(faro_finalize(second));
    end_ucx(&program);
}

ADOPTION_TEST(a_missing_feature_is_named_on_every_rank)
{
    program_t program;
    const bool is_lacking = faro_rank(ctx) == 1;
    start_ucx(&program, is_lacking ? UCP_FEATURE_TAG : UCP_FEATURE_AM, UCS_THREAD_MODE_SINGLE);
    ASSERT_FAILS(is_lacking ? FARO_ERR_NOT_SUPPORTED : FARO_ERR_TRANSPORT,
                 adopt(&program, "250", &program.faro), "UCP_FEATURE_AM");
    end_ucx(&program);
}

ADOPTION_TEST(adopting_no_worker_is_refused)
{
    faro_context_t *other;
    (void)ctx;
    ASSERT_FAILS(FARO_ERR_INVALID, faro_init_ucx(NULL, NULL, FARO_UCX_FEATURES, NULL, &other),
                 "a context and a worker");
}
