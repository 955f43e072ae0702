/* Gives assignments their types, and remembers each parameter for faro_info and for warnings. */
#include "mca/base/registry.h"

#include "mca/base/param_value.h"
#include "opal/util/error.h"

const faro_registered_t *faro_registry_find(const faro_registry_t *registry, const char *name)
{
    FARO_LIST_FOR_EACH (link, &registry->params) {
        const faro_registered_t *param = FARO_CONTAINER_OF(link, faro_registered_t, link);
        if (strcmp(param->row.name, name) == 0) {
            return param;
        }
    }
    return NULL;
}

faro_status_t faro_registry_refuse(const faro_assignment_t *assignment, const char *allowed)
{
    return faro_fail(FARO_ERR_INVALID, "bad value '%.200s' for %s (from %s): expected %s",
                     assignment->value, assignment->name, assignment->source, allowed);
}

static faro_status_t store(const faro_param_t *row, const faro_assignment_t *assignment,
                           void *config)
{
    faro_param_value_t value;
    memset(&value, 0, sizeof value);
    if (assignment != NULL) {
        if (!faro_param_parse(row, assignment->value, &value) || !faro_param_in_range(row, value)) {
            char allowed[FARO_FAILURE_SIZE];
            faro_param_describe(row, sizeof allowed, allowed);
            return faro_registry_refuse(assignment, allowed);
        }
    } else if (row->default_value != NULL && !faro_param_parse(row, row->default_value, &value)) {
        return faro_fail(FARO_ERR_INVALID, "the default of %s, '%s', is not of its type", row->name,
                         row->default_value);
    }
    memcpy((char *)config + row->offset, &value, faro_param_field_size(row->type));
    return FARO_OK;
}

static faro_status_t add_row(faro_registry_t *registry, faro_param_owner_t owner,
                             const char *prefix, const faro_param_t *row, void *config)
{
    faro_arena_t *arena = registry->sources.arena;
    faro_registered_t *param = faro_arena_allocate(arena, sizeof *param);
    const char *name = faro_arena_format(arena, "%s%s", prefix, row->name);
    if (param == NULL || name == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    param->owner = owner;
    param->row = *row;
    param->row.name = name;
    param->assignment = faro_sources_find(&registry->sources, name);
    if (faro_registry_find(registry, name) == NULL) {
        faro_list_push_back(&registry->params, &param->link);
    }
    return store(&param->row, param->assignment, config);
}

faro_status_t faro_registry_add(faro_registry_t *registry, faro_param_owner_t owner,
                                const char *prefix, const faro_param_t *rows, void *config)
{
    faro_failure_t failure = {.status = FARO_OK};
    for (const faro_param_t *row = rows; row != NULL && row->name != NULL; row++) {
        faro_failure_keep_first(&failure, add_row(registry, owner, prefix, row, config));
    }
    return faro_failure_raise(&failure);
}
