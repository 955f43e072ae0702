/* The input files, in order. Every rank lists them for itself, and all must see the same. */
#ifndef FARO_SHUFFLE_INPUTS_H
#define FARO_SHUFFLE_INPUTS_H

#include "source.h"
#include "team.h"

typedef struct input {
    /* Also its name in messages. */
    char *path;
    bool is_stdin;
    /* It can be read only once, and rank 0 does that. */
    bool is_pipe;
    uint64_t size;
    /* Of its size and samples of its bytes. */
    uint64_t fingerprint;
    /* A pipe, once it has been opened and until it is read. */
    source_t *opened;
} input_t;

typedef struct inputs {
    input_t *items;
    size_t count;
    size_t capacity;
} inputs_t;

/* Collective. A folder stands for its files, in the byte order of their names, but for those that
 * start with a dot or an underscore. Free `inputs` after a failure too. */
faro_status_t inputs_list(team_t *team, char *const *arguments, size_t count, inputs_t *inputs);
/* Collective. Fails if a file has changed size since, for its last record may have been cut. */
faro_status_t inputs_check_unchanged(team_t *team, const inputs_t *inputs);
void inputs_free(inputs_t *inputs);

/* Puts the input's name before the message of a failure. */
static inline faro_status_t input_failed(const input_t *input, faro_status_t status)
{
    if (status != FARO_OK && status != FARO_ERR_AGAIN) {
        faro_error_prefix("%s", input->path);
    }
    return status;
}

#endif
