/* Loads a plugin, and believes nothing in its descriptor before it has been checked. */
#include "mca/base/state.h"

#include "mca/base/library.h"
#include "mca/base/param_value.h"

#include <inttypes.h>
#include <limits.h>

/* The least that each struct has had in this major version. */
#define MIN_DESCRIPTOR_SIZE offsetof(faro_component_t, version)
#define MIN_ROW_SIZE offsetof(faro_param_t, min)
/* A larger configuration struct is taken for damage, not for a lack of memory. */
#define MAX_CONFIG_SIZE FARO_MIB

#define broken(...) faro_fail(FARO_ERR_PLUGIN, __VA_ARGS__)

/* Only the size and the MCA version lie at the same place in every version. */
static faro_status_t copy_descriptor(const void *object, faro_component_t *component)
{
    faro_copy_sized(component, sizeof *component, object);
    const size_t size = component->struct_size;
    if (size >= offsetof(faro_component_t, framework) && component->mca_major != FARO_MCA_MAJOR) {
        return broken("it was built for MCA version %" PRIu32 ".%" PRIu32
                      ", and this library has %d.%d",
                      component->mca_major, component->mca_minor, FARO_MCA_MAJOR, FARO_MCA_MINOR);
    }
    if (size < MIN_DESCRIPTOR_SIZE) {
        return broken("its descriptor is too short: %zu bytes, where at least %zu are needed", size,
                      MIN_DESCRIPTOR_SIZE);
    }
    return FARO_OK;
}

static faro_status_t check_name(const char *what, const char *declared, const char *expected)
{
    if (declared == NULL || strcmp(declared, expected) != 0) {
        return broken("its descriptor gives the %s as '%s', but the file's name says '%s'", what,
                      declared != NULL ? declared : "", expected);
    }
    return FARO_OK;
}

static faro_status_t check_identity(const faro_plugin_t *plugin)
{
    const faro_component_t *component = &plugin->component;
    const faro_framework_t *framework = plugin->home->framework;
    if (check_name("framework", component->framework, framework->name) != FARO_OK ||
        check_name("component", component->name, plugin->name) != FARO_OK) {
        return FARO_ERR_PLUGIN;
    }
    if (component->framework_major != framework->major) {
        return broken("it was built for version %" PRIu32 ".%" PRIu32
                      " of the %s framework, and this library has %" PRIu32 ".%" PRIu32,
                      component->framework_major, component->framework_minor, framework->name,
                      framework->major, framework->minor);
    }
    return FARO_OK;
}

static faro_status_t copy_ops(faro_plugin_t *plugin)
{
    const faro_framework_t *framework = plugin->home->framework;
    const size_t *declared_size = plugin->component.ops;
    if (declared_size == NULL) {
        return broken("its descriptor has no table of operations");
    }
    if (*declared_size < framework->min_ops_size) {
        return broken("its table of operations is too short: %zu bytes, where at least %zu are "
                      "needed",
                      *declared_size, framework->min_ops_size);
    }
    plugin->ops = faro_arena_allocate(&plugin->home->mca->arena, framework->ops_size);
    if (plugin->ops == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    faro_copy_sized(plugin->ops, framework->ops_size, plugin->component.ops);
    memcpy(plugin->ops, &framework->ops_size, sizeof framework->ops_size);

    const char *slot =
        framework->missing_slot != NULL ? framework->missing_slot(plugin->ops) : NULL;
    if (slot != NULL) {
        return broken("its table of operations lacks the required slot '%s'", slot);
    }
    return FARO_OK;
}

/* The plugin's rows may be shorter or longer than ours. */
static faro_param_t row_at(const faro_component_t *component, size_t index)
{
    faro_param_t row = {0};
    memcpy(&row, (const char *)component->params + index * component->param_size,
           faro_min(component->param_size, sizeof row));
    return row;
}

/* What is wrong with rows[index], or NULL. */
static const char *row_fault(const faro_param_t *rows, size_t index, size_t config_size)
{
    const faro_param_t *row = &rows[index];
    const size_t field_size = faro_param_field_size(row->type);
    faro_param_value_t value;
    if (field_size == 0) {
        return "has a type that this library does not know";
    }
    if (row->offset > config_size || field_size > config_size - row->offset) {
        return "lies outside config_size";
    }
    if (row->type == FARO_PARAM_ENUM && (row->choices == NULL || row->choices[0] == NULL)) {
        return "is an enumeration with no choices";
    }
    if (row->default_value != NULL && !faro_param_parse(row, row->default_value, &value)) {
        return "has a default that is not of its type";
    }
    for (size_t i = 0; i < index; i++) {
        if (strcmp(rows[i].name, row->name) == 0) {
            return "is declared twice";
        }
    }
    return strcmp(row->name, "priority") == 0 ? "is one that every component has already" : NULL;
}

static faro_status_t copy_params(faro_plugin_t *plugin)
{
    faro_component_t *component = &plugin->component;
    if (component->config_size > MAX_CONFIG_SIZE) {
        return broken("its config_size, %zu, is over %zu", component->config_size, MAX_CONFIG_SIZE);
    }
    if (component->params == NULL) {
        return FARO_OK;
    }
    if (component->param_size < MIN_ROW_SIZE) {
        return broken("its parameter rows are too short: %zu bytes, where at least %zu are needed",
                      component->param_size, MIN_ROW_SIZE);
    }
    size_t count = 0;
    while (row_at(component, count).name != NULL) {
        count++;
    }
    faro_param_t *rows = faro_arena_allocate(&plugin->home->mca->arena, (count + 1) * sizeof *rows);
    if (rows == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    for (size_t i = 0; i < count; i++) {
        rows[i] = row_at(component, i);
        const char *fault = row_fault(rows, i, component->config_size);
        if (fault != NULL) {
            return broken("its parameter '%s' %s", rows[i].name, fault);
        }
    }
    component->params = rows;
    component->param_size = sizeof *rows;
    return FARO_OK;
}

static faro_status_t read_descriptor(faro_plugin_t *plugin)
{
    const char *symbol =
        faro_arena_format(&plugin->home->mca->arena, "faro_mca_%scomponent", plugin->prefix);
    if (symbol == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    const void *object = NULL;
    faro_status_t status = faro_library_load(plugin->path, symbol, &object);
    if (status != FARO_OK) {
        return status;
    }
    if (copy_descriptor(object, &plugin->component) != FARO_OK ||
        check_identity(plugin) != FARO_OK) {
        return FARO_ERR_PLUGIN;
    }
    status = copy_ops(plugin);
    return status == FARO_OK ? copy_params(plugin) : status;
}

static faro_status_t register_params(faro_plugin_t *plugin)
{
    faro_mca_t *mca = plugin->home->mca;
    const faro_param_owner_t owner = {plugin->home->framework->name, plugin->name};
    const faro_param_t common[] = {
        {.name = "priority",
         .default_value = faro_arena_format(&mca->arena, "%d", plugin->component.priority),
         .help = "Among the components that can run, the highest priority wins.",
         .type = FARO_PARAM_INT,
         .level = 5,
         .offset = offsetof(faro_plugin_t, priority),
         .min = INT_MIN,
         .max = INT_MAX},
        {0}};
    plugin->config = faro_arena_allocate(&mca->arena, plugin->component.config_size);
    if (plugin->config == NULL || common[0].default_value == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    faro_failure_t failure = {.status = FARO_OK};
    faro_failure_keep_first(
        &failure, faro_registry_add(&mca->registry, owner, plugin->prefix, common, plugin));
    faro_failure_keep_first(&failure, faro_registry_add(&mca->registry, owner, plugin->prefix,
                                                        plugin->component.params, plugin->config));
    return faro_failure_raise(&failure);
}

faro_status_t faro_plugin_load(faro_plugin_t *plugin)
{
    if (plugin->stage != FARO_PLUGIN_FOUND) {
        return FARO_OK;
    }
    faro_status_t status = read_descriptor(plugin);
    if (status == FARO_ERR_PLUGIN) {
        faro_error_prefix("cannot load %s", plugin->path);
        return faro_plugin_set_aside(plugin, FARO_PLUGIN_BROKEN);
    }
    if (status == FARO_OK) {
        status = register_params(plugin);
    }
    if (status == FARO_ERR_INVALID) {
        return faro_plugin_set_aside(plugin, FARO_PLUGIN_MISCONFIGURED);
    }
    if (status == FARO_OK) {
        plugin->stage = FARO_PLUGIN_LOADED;
    }
    return status;
}
