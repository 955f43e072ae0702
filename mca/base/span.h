/* A piece of a longer text, for parsers that neither copy nor allocate. */
#ifndef FARO_MCA_BASE_SPAN_H
#define FARO_MCA_BASE_SPAN_H

#include <stdbool.h>
#include <string.h>

typedef struct faro_span {
    const char *start;
    size_t size;
} faro_span_t;

/* The arguments of "%.*s". */
#define FARO_SPAN_ARGS(span) (int)(span).size, (span).start

static inline faro_span_t faro_span_of(const char *text)
{
    return (faro_span_t){text, strlen(text)};
}

static inline bool faro_span_equals(faro_span_t span, const char *text)
{
    return strlen(text) == span.size && memcmp(span.start, text, span.size) == 0;
}

static inline faro_span_t faro_span_skip(faro_span_t span, size_t count)
{
    return (faro_span_t){span.start + count, span.size - count};
}

static inline bool faro_is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static inline faro_span_t faro_span_trim(faro_span_t span)
{
    while (span.size > 0 && faro_is_blank(span.start[0])) {
        span = faro_span_skip(span, 1);
    }
    while (span.size > 0 && faro_is_blank(span.start[span.size - 1])) {
        span.size--;
    }
    return span;
}

/* Takes what precedes the first `separator`, or everything, and leaves what follows in `rest`. */
static inline faro_span_t faro_span_take(faro_span_t *rest, char separator)
{
    const char *end = memchr(rest->start, separator, rest->size);
    const faro_span_t item = {rest->start, end != NULL ? (size_t)(end - rest->start) : rest->size};
    *rest = faro_span_skip(*rest, item.size + (end != NULL));
    return item;
}

/* What follows `prefix` in `text`, or NULL if it does not start so. */
static inline const char *faro_after_prefix(const char *text, const char *prefix)
{
    const size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

#endif
