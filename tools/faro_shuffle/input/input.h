/* One input: a pipe, or one version of a regular file. Failures here do not name it. */
#ifndef FARO_SHUFFLE_INPUT_H
#define FARO_SHUFFLE_INPUT_H

#include "source.h"

#include <sys/stat.h>

typedef struct input {
    /* Also its name in messages. */
    char *path;
    bool is_stdin;
    /* It can be read only once, and rank 0 does that. */
    bool is_pipe;
    uint64_t size;
    /* As this rank saw them when it listed the file. Any write changes one of them. */
    ino_t inode;
    struct timespec modified;
    struct timespec changed;
    /* Of its size and samples of its bytes, which true copies on several hosts share. */
    uint64_t fingerprint;
    /* A pipe, once it has been opened and until it is read. */
    source_t *opened;
} input_t;

/* Records which version of a regular file this is, and its fingerprint. */
faro_status_t input_identify(input_t *input, const struct stat *info);

/* These fail unless the file is still that version. */
faro_status_t input_check_version(const input_t *input);
faro_status_t input_read(const input_t *input, uint64_t offset, size_t size, char *to);
/* Of a pipe, all that it has. */
faro_status_t input_open(const input_t *input, faro_buffer_manager_t *manager, uint64_t begin,
                         uint64_t end, source_t **source);

/* Puts the input's name before the message of a failure. */
static inline faro_status_t input_failed(const input_t *input, faro_status_t status)
{
    if (status != FARO_OK && status != FARO_ERR_AGAIN && status != FARO_ERR_CANCELLED) {
        faro_error_prefix("%s", input->path);
    }
    return status;
}

#endif
