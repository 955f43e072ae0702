/* Sound and unsound descriptors in one library, which a test copies under the name that it wants.
 */
#include "tests/mca/base/toy.h"

static int answer(void)
{
    return TOY_ANSWER;
}

static const toy_ops_t ops = {sizeof ops, answer, answer};

static const faro_param_t params[] = {
    {"count", "4", "A number.", FARO_PARAM_INT, 1, offsetof(toy_config_t, count), 1, 8, NULL},
    {"bytes", "1K", "A size.", FARO_PARAM_SIZE, 2, offsetof(toy_config_t, bytes), 0, 0, NULL},
    {"declines", "no", "A flag.", FARO_PARAM_BOOL, 3, offsetof(toy_config_t, declines), 0, 0, NULL},
    {"colour", "red", "A choice.", FARO_PARAM_ENUM, 4, offsetof(toy_config_t, colour), 0, 0,
     (const char *const[]){"red", "green", NULL}},
    {"label", "none", "A text.", FARO_PARAM_STRING, 5, offsetof(toy_config_t, label), 0, 0, NULL},
    {0}};

static faro_status_t toy_open(faro_plugin_t *plugin)
{
    toy_record("open", plugin);
    faro_plugin_set_state(plugin, plugin);
    return FARO_OK;
}

static faro_status_t toy_query(faro_plugin_t *plugin, int *priority)
{
    (void)priority;
    const toy_config_t *config = faro_plugin_config(plugin);
    toy_record("query", plugin);
    faro_plugin_log(plugin, FARO_LOG_DETAIL, "the count is %d", (int)config->count);
    return config->declines ? faro_fail(FARO_ERR_NOT_SUPPORTED, "told to (%s)", config->label)
                            : FARO_OK;
}

static void toy_close(faro_plugin_t *plugin)
{
    toy_record("close", plugin);
}

/* Each specimen starts from a sound descriptor, and overrides some of its fields. */
#pragma GCC diagnostic ignored "-Woverride-init"
#define SOUND(label)                                                                               \
    FARO_COMPONENT_HEAD("toy", TOY_MAJOR, TOY_MINOR),                                              \
        .name = #label, .ops = &ops, .params = params, .config_size = sizeof(toy_config_t),        \
        .open = toy_open, .query = toy_query, .close = toy_close
#define SPECIMEN(label, ...)                                                                       \
    FARO_API const faro_component_t faro_mca_toy_##label##_component = {SOUND(label), __VA_ARGS__}
#define OPS(...) .ops = (&(const toy_ops_t){__VA_ARGS__})
#define ROWS(...) .params = ((const faro_param_t[]){__VA_ARGS__, {0}})

SPECIMEN(high, .priority = 30);
SPECIMEN(middle, .priority = 20);
SPECIMEN(low, .priority = 10);

static faro_status_t raise_priority(faro_plugin_t *plugin, int *priority)
{
    (void)plugin;
    *priority += 100;
    return FARO_OK;
}

static faro_status_t fail_without_a_word(faro_plugin_t *plugin)
{
    (void)plugin;
    return FARO_ERR_DEVICE;
}

static faro_status_t run_out_of_memory(faro_plugin_t *plugin)
{
    (void)plugin;
    return faro_fail_no_memory("a toy");
}

SPECIMEN(eager, .priority = 1, .query = raise_priority);
SPECIMEN(mute, .open = fail_without_a_word);
SPECIMEN(starved, .open = run_out_of_memory);

/* From an earlier release: what lies past each size must not be read. */
SPECIMEN(older, .struct_size = offsetof(faro_component_t, version), .framework_minor = 0,
         OPS(offsetof(toy_ops_t, optional), answer, answer));

/* From a later release: every struct has grown. */
static const struct {
    toy_ops_t known;
    int (*unknown)(void);
} longer_ops = {{sizeof longer_ops, answer, answer}, answer};

static const struct {
    faro_param_t known;
    const char *unknown;
} longer_rows[] = {
    {{.name = "count", .default_value = "5", .offset = offsetof(toy_config_t, count)}, "?"},
    {{.name = "bytes",
      .default_value = "2K",
      .type = FARO_PARAM_SIZE,
      .offset = offsetof(toy_config_t, bytes)},
     "?"},
    {{0}, NULL}};

FARO_API const struct longer_component {
    faro_component_t known;
    const char *unknown;
} faro_mca_toy_newer_component = {{SOUND(newer), .struct_size = sizeof(struct longer_component),
                                   .mca_minor = 9, .framework_minor = 9, .ops = &longer_ops,
                                   .params = &longer_rows[0].known,
                                   .param_size = sizeof longer_rows[0]},
                                  "?"};

SPECIMEN(mca_version, .mca_major = 77);
SPECIMEN(api_version, .framework_major = 2);
SPECIMEN(short_descriptor, .struct_size = offsetof(faro_component_t, ops));
SPECIMEN(other_name, .name = "stranger");
SPECIMEN(no_name, .name = NULL);
SPECIMEN(other_framework, .framework = "comm");
SPECIMEN(no_table, .ops = NULL);
SPECIMEN(short_table, OPS(sizeof(size_t), answer, answer));
SPECIMEN(empty_slot, OPS(sizeof(toy_ops_t), NULL, answer));
SPECIMEN(short_rows, .param_size = 0);
SPECIMEN(huge_config, .config_size = SIZE_MAX);
SPECIMEN(stray_row, ROWS({.name = "x", .offset = sizeof(toy_config_t) - 1}));
SPECIMEN(odd_type, ROWS({.name = "x", .type = (faro_param_type_t)99}));
SPECIMEN(no_choices, ROWS({.name = "x", .type = FARO_PARAM_ENUM}));
SPECIMEN(bad_default, ROWS({.name = "x", .default_value = "many"}));
SPECIMEN(twice, ROWS({.name = "x"}, {.name = "x"}));
SPECIMEN(own_priority, ROWS({.name = "priority"}));
