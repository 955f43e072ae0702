/* comm/stuck: the next engine, but for a `send` that never returns. */
#include <faro/comm_plugin.h>

#include <signal.h>
#include <unistd.h>

enum { BLOCKS, CRASHES };

static faro_status_t stuck_send(void *module, const faro_packet_t *packet, faro_comm_op_t *op)
{
    (void)packet, (void)op;
    if (*(const int *)faro_plugin_config(module) == CRASHES) {
        raise(SIGSEGV);
    }
    for (;;) {
        pause();
    }
    return FARO_OK;
}

static unsigned stuck_progress(void *module)
{
    (void)module;
    return 0;
}

/* The next component only supplies the ranks: no run lives to finalize it. */
static faro_status_t stuck_init(faro_plugin_t *plugin, faro_comm_base_t *base,
                                faro_comm_info_t *info, void **module)
{
    faro_comm_ops_t ops = {.struct_size = sizeof ops};
    faro_plugin_t *next;
    void *next_module;
    faro_status_t status = faro_comm_next(plugin, &next, &ops);

    *module = plugin;
    return status == FARO_OK ? ops.init(next, base, info, &next_module) : status;
}

static faro_status_t stuck_finalize(void *module, bool orderly)
{
    (void)module, (void)orderly;
    return FARO_OK;
}

static const faro_comm_ops_t stuck_ops = {
    .struct_size = sizeof stuck_ops,
    .init = stuck_init,
    .finalize = stuck_finalize,
    .send = stuck_send,
    .progress = stuck_progress,
    .adopts = FARO_ADOPT_AS_NEXT,
};

static const faro_param_t params[] = {
    {.name = "how",
     .help = "What becomes of a send",
     .type = FARO_PARAM_ENUM,
     .level = 9,
     .choices = (const char *const[]){"blocks", "crashes", NULL}},
    {.name = NULL},
};

FARO_API const faro_component_t faro_mca_comm_stuck_component = {
    FARO_COMM_COMPONENT, .name = "stuck",  .ops = &stuck_ops,
    .priority = 95,      .params = params, .config_size = sizeof(int),
};
