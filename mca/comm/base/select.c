/* The comm framework: choosing a component, and completing its table. */
#include "mca/comm/base/engine.h"

static const char *missing_one_sided_slot(const faro_comm_ops_t *ops)
{
    const struct {
        const char *name;
        bool filled;
    } slots[] = {
        {"mem_register", ops->mem_register != NULL},
        {"mem_unregister", ops->mem_unregister != NULL},
        {"mem_pack", ops->mem_pack != NULL},
        {"mem_unpack", ops->mem_unpack != NULL},
        {"remote_release", ops->remote_release != NULL},
        {"get", ops->get != NULL},
        {"put", ops->put != NULL},
    };
    const char *missing = NULL;
    bool any = ops->mem_allocate != NULL;
    for (size_t i = 0; i < FARO_ARRAY_SIZE(slots); i++) {
        any = any || slots[i].filled;
        missing = missing == NULL && !slots[i].filled ? slots[i].name : missing;
    }
    return any ? missing : NULL;
}

static const char *missing_slot(const void *table)
{
    const faro_comm_ops_t *ops = table;
    return ops->init == NULL       ? "init"
           : ops->finalize == NULL ? "finalize"
           : ops->send == NULL     ? "send"
           : ops->progress == NULL ? "progress"
                                   : missing_one_sided_slot(ops);
}

const faro_framework_t faro_comm_framework = {
    .name = "comm",
    .description = "The communication engine's transport",
    .major = FARO_COMM_MAJOR,
    .minor = FARO_COMM_MINOR,
    .ops_size = sizeof(faro_comm_ops_t),
    .min_ops_size = offsetof(faro_comm_ops_t, arm),
    .missing_slot = missing_slot,
};

static faro_status_t cannot_arm(void *module, int *fd)
{
    (void)module;
    *fd = -1;
    return FARO_ERR_NOT_SUPPORTED;
}

static bool never_busy(void *module)
{
    (void)module;
    return false;
}

static void cannot_abort(void *module, int exit_code, const char *reason)
{
    (void)module;
    (void)exit_code;
    (void)reason;
}

static bool nothing_to_halt(void *module)
{
    (void)module;
    return true;
}

static faro_comm_ops_t completed_ops(const faro_plugin_t *plugin)
{
    faro_comm_ops_t ops = *(const faro_comm_ops_t *)faro_plugin_ops(plugin);
    ops.arm = ops.arm != NULL ? ops.arm : cannot_arm;
    ops.is_busy = ops.is_busy != NULL ? ops.is_busy : never_busy;
    ops.abort = ops.abort != NULL ? ops.abort : cannot_abort;
    ops.halt = ops.halt != NULL ? ops.halt : nothing_to_halt;
    return ops;
}

static const faro_services_t *services_of(const faro_plugin_t *plugin)
{
    return faro_mca_services(faro_plugin_mca(plugin));
}

const void *faro_comm_adopted(const faro_plugin_t *plugin, const char *kind)
{
    const faro_services_t *services = services_of(plugin);
    const bool offered = services->adopt_kind != NULL && strcmp(services->adopt_kind, kind) == 0;
    return offered ? services->adopt : NULL;
}

bool faro_comm_must_adopt(const faro_plugin_t *plugin)
{
    const faro_services_t *services = services_of(plugin);
    return services->adopt_kind != NULL && !services->adopt_optional;
}

static bool is_in_front(const faro_comm_ops_t *ops)
{
    return ops->adopts != NULL && strcmp(ops->adopts, FARO_ADOPT_AS_NEXT) == 0;
}

static bool is_eligible(const faro_plugin_t *plugin)
{
    const faro_comm_ops_t *ops = faro_plugin_ops(plugin);
    return !faro_comm_must_adopt(plugin) || is_in_front(ops) ||
           (ops->adopts != NULL && strcmp(ops->adopts, services_of(plugin)->adopt_kind) == 0);
}

/* The best component, or the best behind `front`. */
static faro_status_t choose(faro_mca_t *mca, const faro_plugin_t *front, faro_plugin_t **chosen)
{
    faro_plugin_t *const *plugins = NULL;
    size_t count = 0;
    const faro_status_t status = faro_mca_select(mca, &faro_comm_framework, &plugins, &count);
    if (status != FARO_OK) {
        return status;
    }
    char passed_over[256] = "";
    bool behind = front == NULL;
    for (size_t i = 0; i < count; i++) {
        if (behind && is_eligible(plugins[i])) {
            *chosen = plugins[i];
            return FARO_OK;
        }
        if (behind) {
            faro_text_append(passed_over, sizeof passed_over, "; %s does not",
                             faro_plugin_name(plugins[i]));
        }
        behind = behind || plugins[i] == front;
    }
    if (passed_over[0] == '\0') {
        return faro_fail(FARO_ERR_NOT_FOUND, "it stands in front of another comm component, and "
                                             "none of a lower priority is usable");
    }
    faro_error_set("no usable comm component adopts the program's \"%s\"%s",
                   faro_mca_services(mca)->adopt_kind, passed_over);
    faro_mca_mention_declined(mca, &faro_comm_framework);
    faro_mca_mention_skipped(mca, &faro_comm_framework);
    return FARO_ERR_NOT_FOUND;
}

faro_status_t faro_comm_next(faro_plugin_t *plugin, faro_plugin_t **next, faro_comm_ops_t *ops)
{
    const faro_status_t status = choose(faro_plugin_mca(plugin), plugin, next);
    if (status == FARO_OK) {
        const size_t their_size = ops->struct_size;
        faro_comm_ops_t ours = completed_ops(*next);
        ours.struct_size = sizeof ours;
        faro_copy_sized(ops, their_size, &ours);
        ops->struct_size = their_size;
        faro_plugin_log(plugin, FARO_LOG_STEP, "in front of %s", faro_plugin_name(*next));
    }
    return status;
}

static faro_status_t check_thread_ranks(const faro_plugin_t *plugin, const faro_comm_info_t *info)
{
    const faro_adopt_threads_t *threads = faro_comm_adopted(plugin, FARO_ADOPT_THREADS);
    if (threads == NULL || threads->size == 1) {
        return FARO_OK;
    }
    if ((info->capabilities & FARO_COMM_CAP_ONE_PROCESS) == 0) {
        return faro_comm_must_adopt(plugin)
                   ? faro_fail(FARO_ERR_PLUGIN, "it adopts a job of threads, but lacks "
                                                "FARO_COMM_CAP_ONE_PROCESS")
                   : FARO_OK;
    }
    if (info->threads == FARO_THREADS_FUNNELED) {
        const char *hint = info->threads_hint;
        return faro_fail(FARO_ERR_NOT_SUPPORTED,
                         "only the thread that makes it may enter it (FARO_THREADS_FUNNELED), so "
                         "it cannot serve %d ranks that are threads: use one rank%s%s",
                         threads->size, hint != NULL ? ", or " : "", hint != NULL ? hint : "");
    }
    return FARO_OK;
}

static faro_status_t check_info(const faro_plugin_t *plugin, const faro_comm_info_t *info)
{
    if (info->rank < 0 || info->rank >= info->size) {
        return faro_fail(FARO_ERR_PLUGIN, "it claims to be rank %d of %d", info->rank, info->size);
    }
    if (info->max_packet_data < FARO_COMM_MIN_PACKET_DATA) {
        return faro_fail(FARO_ERR_PLUGIN, "its max_packet_data is %zu; the least is %d",
                         info->max_packet_data, FARO_COMM_MIN_PACKET_DATA);
    }
    if ((unsigned)info->threads > FARO_THREADS_FUNNELED) {
        return faro_fail(FARO_ERR_PLUGIN, "its `threads` is %d", (int)info->threads);
    }
    return check_thread_ranks(plugin, info);
}

faro_status_t faro_comm_select(faro_mca_t *mca, faro_comm_base_t *base, faro_comm_info_t *info,
                               faro_plugin_t **selected)
{
    faro_plugin_t *plugin = NULL;
    faro_status_t status = choose(mca, NULL, &plugin);
    if (status != FARO_OK) {
        return status;
    }
    /* Another rank may be past its own init, so a failure here must not fall to the next. */
    base->ops = completed_ops(plugin);
    base->is_stacked = is_in_front(&base->ops);
    faro_plugin_begin_call();
    status = faro_plugin_end_call(base->ops.init(plugin, base, info, &base->module));
    if (status == FARO_OK && (status = check_info(plugin, info)) != FARO_OK) {
        faro_failure_t failure = {.status = FARO_OK};
        faro_failure_keep_first(&failure, status);
        (void)base->ops.finalize(base->module, false);
        status = faro_failure_raise(&failure);
    }
    if (status != FARO_OK) {
        /* It may be why this rank chose otherwise than its peers. */
        faro_mca_mention_skipped(mca, &faro_comm_framework);
        return faro_fail_while(status, "cannot initialise %s", faro_plugin_name(plugin));
    }
    *selected = plugin;
    return FARO_OK;
}
