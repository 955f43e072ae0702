/*
 * A view of bytes that someone else owns, for the parsers of the library, its tools and its
 * components. The bytes need not be UTF-8, may hold zeros, and need not end with one.
 */
#ifndef FARO_TEXT_H
#define FARO_TEXT_H

#include <faro/status.h>

#include <stdio.h>
#include <string.h>

FARO_BEGIN_DECLS

typedef struct faro_text {
    const char *data;
    size_t size;
} faro_text_t;

/* The initializer for a string literal, which may hold zeros. */
#define FARO_TEXT_LITERAL(literal)                                                                 \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }
/* The arguments of "%.*s". */
#define FARO_TEXT_ARGS(text) (int)(text).size, (text).data

static inline faro_text_t faro_text_of(const char *string)
{
    const faro_text_t text = {string, strlen(string)};
    return text;
}

static inline faro_text_t faro_text_slice(faro_text_t text, size_t begin, size_t end)
{
    const faro_text_t slice = {text.data + begin, end - begin};
    return slice;
}

static inline faro_text_t faro_text_from(faro_text_t text, size_t begin)
{
    return faro_text_slice(text, begin, text.size);
}

static inline bool faro_text_starts_with(faro_text_t text, faro_text_t prefix)
{
    return text.size >= prefix.size && memcmp(text.data, prefix.data, prefix.size) == 0;
}

static inline bool faro_text_equal(faro_text_t a, faro_text_t b)
{
    return a.size == b.size && faro_text_starts_with(a, b);
}

static inline bool faro_text_is(faro_text_t text, const char *string)
{
    return faro_text_equal(text, faro_text_of(string));
}

static inline bool faro_is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

/* Without the blanks at either end. */
static inline faro_text_t faro_text_trim(faro_text_t text)
{
    while (text.size > 0 && faro_is_blank(text.data[0])) {
        text = faro_text_from(text, 1);
    }
    while (text.size > 0 && faro_is_blank(text.data[text.size - 1])) {
        text.size--;
    }
    return text;
}

/* Returns what precedes the first `separator`, or everything, and leaves what follows in `rest`. */
static inline faro_text_t faro_text_take(faro_text_t *rest, char separator)
{
    const char *end = (const char *)memchr(rest->data, separator, rest->size);
    const faro_text_t item =
        faro_text_slice(*rest, 0, end != NULL ? (size_t)(end - rest->data) : rest->size);
    *rest = faro_text_from(*rest, item.size + (end != NULL));
    return item;
}

/* Writes `string` as a JSON string, with its quotes. A byte that is not UTF-8 becomes U+FFFD. The
 * caller checks the stream for errors. */
FARO_API void faro_write_json_string(const char *string, FILE *out);

FARO_END_DECLS

#endif
