/* The input files, in order. Every rank lists them for itself, and all must see the same. */
#ifndef FARO_SHUFFLE_LIST_H
#define FARO_SHUFFLE_LIST_H

#include "input.h"
#include "tools/faro_shuffle/runtime/team.h"

typedef struct inputs {
    input_t *items;
    size_t count;
    size_t capacity;
} inputs_t;

/* Collective. A folder stands for its files, in the byte order of their names, but for those that
 * start with a dot or an underscore. Free `inputs` after a failure too. */
faro_status_t inputs_list(team_t *team, char *const *arguments, size_t count, inputs_t *inputs);
/* Collective. Fails if a file has changed since, for the records may then be of two versions. */
faro_status_t inputs_check_unchanged(team_t *team, const inputs_t *inputs);
void inputs_free(inputs_t *inputs);

#endif
