/* The UCP context and worker: our own, or the program's. */
#include "request.h"

#include <pthread.h>

/* UCX silently replaces a handler, so we keep track of the ids that contexts have taken. */
static pthread_mutex_t adopters_lock = PTHREAD_MUTEX_INITIALIZER;
static faro_ucx_t *adopters;

static faro_status_t create_context(faro_ucx_t *ucx)
{
    ucp_config_t *config;
    ucs_status_t code = ucp_config_read(NULL, NULL, &config);
    if (code != UCS_OK) {
        return faro_ucx_fail(code, "reading the UCX_ variables");
    }
    faro_status_t status = faro_ucx_configure(ucx, config);
    if (status == FARO_OK) {
        ucx->features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP;
        const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES |
                                                   UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
                                     .features = ucx->features,
                                     .estimated_num_eps = (size_t)ucx->size};
        code = ucp_init(&params, config, &ucx->context);
        if (code != UCS_OK) {
            ucx->context = NULL;
            status = faro_ucx_fail_to_open(code, "ucp_init", "; check UCX_TLS and UCX_NET_DEVICES");
        }
    }
    ucp_config_release(config);
    return status;
}

static faro_status_t create_worker(faro_ucx_t *ucx)
{
    const faro_status_t status = create_context(ucx);
    if (status != FARO_OK) {
        return status;
    }
    /* The base calls one slot at a time, so UCX needs no lock of its own. */
    const ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                        .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    const ucs_status_t code = ucp_worker_create(ucx->context, &params, &ucx->worker);
    if (code != UCS_OK) {
        ucx->worker = NULL;
        return faro_ucx_fail_to_open(code, "ucp_worker_create", "");
    }
    return FARO_OK;
}

static faro_status_t enlist_adopter(faro_ucx_t *ucx, ucp_worker_h worker)
{
    (void)pthread_mutex_lock(&adopters_lock);
    const faro_ucx_t *rival = adopters;
    while (rival != NULL && (rival->worker != worker || rival->config.am_id != ucx->config.am_id)) {
        rival = rival->next_adopter;
    }
    if (rival == NULL) {
        ucx->worker = worker;
        ucx->next_adopter = adopters;
        adopters = ucx;
    }
    (void)pthread_mutex_unlock(&adopters_lock);
    if (rival != NULL) {
        return faro_fail(FARO_ERR_EXISTS,
                         "another context has the active-message id %d on this worker: give each "
                         "its own comm_ucx_am_id",
                         (int)ucx->config.am_id);
    }
    return FARO_OK;
}

static void delist_adopter(const faro_ucx_t *ucx)
{
    (void)pthread_mutex_lock(&adopters_lock);
    faro_ucx_t **link = &adopters;
    while (*link != ucx) {
        link = &(*link)->next_adopter;
    }
    *link = ucx->next_adopter;
    (void)pthread_mutex_unlock(&adopters_lock);
}

static faro_status_t adopt_worker(faro_ucx_t *ucx, const faro_adopt_ucx_t *adopted)
{
    ucx->is_adopted = true;
    if (adopted->struct_size < offsetof(faro_adopt_ucx_t, features) + sizeof adopted->features ||
        adopted->context == NULL || adopted->worker == NULL) {
        return faro_fail(FARO_ERR_INVALID, "adopting UCX takes a context and a worker");
    }
    if ((adopted->features & UCP_FEATURE_AM) == 0) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED,
                         "the program's UCX context lacks UCP_FEATURE_AM: add it to the features "
                         "for ucp_init");
    }
    if ((adopted->features & UCP_FEATURE_RMA) == 0) {
        faro_plugin_log(ucx->plugin, FARO_LOG_STEP, "no UCP_FEATURE_RMA: get and put use messages");
    }
    if ((adopted->features & UCP_FEATURE_WAKEUP) == 0) {
        faro_plugin_log(ucx->plugin, FARO_LOG_STEP, "no UCP_FEATURE_WAKEUP: waits poll, with naps");
    }
    ucx->context = adopted->context;
    ucx->features = adopted->features;
    return enlist_adopter(ucx, adopted->worker);
}

static faro_threads_t threads_of(const faro_ucx_t *ucx, ucs_thread_mode_t mode)
{
    if (!ucx->is_adopted || mode == UCS_THREAD_MODE_MULTI) {
        return FARO_THREADS_ANY;
    }
    return mode == UCS_THREAD_MODE_SERIALIZED ? FARO_THREADS_SERIALIZED : FARO_THREADS_FUNNELED;
}

static faro_status_t learn_abilities(faro_ucx_t *ucx, faro_comm_info_t *info)
{
    ucp_worker_attr_t worker = {.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE |
                                              UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER};
    ucs_status_t code = ucp_worker_query(ucx->worker, &worker);
    if (code != UCS_OK) {
        return faro_ucx_fail(code, "ucp_worker_query");
    }
    if (worker.max_am_header < sizeof(faro_ucx_header_t)) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED,
                         "the worker allows active-message headers of %zu bytes, and Faro needs "
                         "%zu: it lacks UCP_FEATURE_AM, or a UCX_*_SEG_SIZE is too small",
                         worker.max_am_header, sizeof(faro_ucx_header_t));
    }
    info->threads = threads_of(ucx, worker.thread_mode);
    info->threads_hint = "a worker made with UCS_THREAD_MODE_MULTI";

    ucp_context_attr_t context = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    code = ucp_context_query(ucx->context, &context);
    if (code != UCS_OK) {
        return faro_ucx_fail(code, "ucp_context_query");
    }
    const bool reads_devices = ucx->config.device_memory == FARO_DEVICE_MEMORY_AUTO
                                   ? (context.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0
                                   : ucx->config.device_memory == FARO_DEVICE_MEMORY_YES;
    if (reads_devices) {
        info->capabilities |= FARO_COMM_CAP_DEVICE_MEMORY;
    }
    if ((ucx->features & UCP_FEATURE_WAKEUP) == 0 ||
        ucp_worker_get_efd(ucx->worker, &ucx->event_fd) != UCS_OK) {
        ucx->event_fd = -1;
    }
    return faro_ucx_survey_context(ucx);
}

static ucs_status_t set_handler(faro_ucx_t *ucx, ucp_am_recv_callback_t handler)
{
    const ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = (unsigned)ucx->config.am_id,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = handler,
        .arg = ucx};
    return ucp_worker_set_am_recv_handler(ucx->worker, &param);
}

faro_status_t faro_ucx_worker_open(faro_ucx_t *ucx, faro_comm_info_t *info)
{
    const faro_adopt_ucx_t *adopted = faro_comm_adopted(ucx->plugin, FARO_ADOPT_UCX);
    faro_status_t status = adopted != NULL ? adopt_worker(ucx, adopted) : create_worker(ucx);
    if (status == FARO_OK) {
        status = learn_abilities(ucx, info);
    }
    if (status != FARO_OK) {
        return status;
    }
    const ucs_status_t code = set_handler(ucx, faro_ucx_on_message);
    ucx->has_handler = code == UCS_OK;
    return code == UCS_OK ? FARO_OK : faro_ucx_fail(code, "ucp_worker_set_am_recv_handler");
}

void faro_ucx_worker_close(faro_ucx_t *ucx)
{
    /* UCX calls back with the worker's lock held, so once this returns no thread is in the
     * handler. It cannot fail for an id that was accepted. */
    if (ucx->has_handler) {
        (void)set_handler(ucx, NULL);
        faro_ucx_drop_arrivals(ucx);
    }
    if (ucx->is_adopted) {
        if (ucx->worker != NULL) {
            delist_adopter(ucx);
        }
        return;
    }
    if (ucx->worker != NULL) {
        ucp_worker_destroy(ucx->worker);
    }
    /* UCX would abort on a registration that is left. */
    if (ucx->context != NULL && ucx->num_registrations == 0) {
        ucp_cleanup(ucx->context);
    }
}
