/* A string of bytes that grows. It starts as zeros. */
#ifndef FARO_BOOTSTRAP_TCP_BYTES_H
#define FARO_BOOTSTRAP_TCP_BYTES_H

#include <faro/text.h>

#include <stdlib.h>

typedef struct faro_tcp_bytes {
    char *data;
    size_t size;
    size_t capacity;
} faro_tcp_bytes_t;

/* Makes room for `more` bytes. */
static inline faro_status_t faro_tcp_bytes_reserve(faro_tcp_bytes_t *bytes, size_t more)
{
    if (bytes->data != NULL && more <= bytes->capacity - bytes->size) {
        return FARO_OK;
    }
    const size_t capacity = 2 * bytes->size + more + 1;
    char *data = realloc(bytes->data, capacity);
    if (data == NULL) {
        return faro_fail_no_memory("a message of bootstrap/tcp");
    }
    bytes->data = data;
    bytes->capacity = capacity;
    return FARO_OK;
}

/* There must be room. */
static inline void faro_tcp_bytes_add(faro_tcp_bytes_t *bytes, const void *data, size_t size)
{
    if (size > 0) {
        memcpy(bytes->data + bytes->size, data, size);
        bytes->size += size;
    }
}

static inline faro_text_t faro_tcp_bytes_view(const faro_tcp_bytes_t *bytes)
{
    return (faro_text_t){bytes->data != NULL ? bytes->data : "", bytes->size};
}

static inline void faro_tcp_bytes_clear(faro_tcp_bytes_t *bytes)
{
    free(bytes->data);
    *bytes = (faro_tcp_bytes_t){0};
}

#endif
