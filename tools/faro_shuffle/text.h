/* A view of bytes that someone else owns. Input need not be UTF-8, and may hold any byte. */
#ifndef FARO_SHUFFLE_TEXT_H
#define FARO_SHUFFLE_TEXT_H

#include "tools/common/basics.h"

#include <stdbool.h>
#include <string.h>

typedef struct text {
    const char *data;
    size_t size;
} text_t;

/* For a string literal, which may hold zeros. */
#define TEXT_LITERAL(literal)                                                                      \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }

static inline text_t text_of(const char *string)
{
    return (text_t){string, strlen(string)};
}

static inline text_t text_slice(text_t text, size_t begin, size_t end)
{
    return (text_t){text.data + begin, end - begin};
}

static inline text_t text_from(text_t text, size_t begin)
{
    return text_slice(text, begin, text.size);
}

static inline bool text_starts_with(text_t text, text_t prefix)
{
    return text.size >= prefix.size && memcmp(text.data, prefix.data, prefix.size) == 0;
}

static inline bool text_equal(text_t a, text_t b)
{
    return a.size == b.size && text_starts_with(a, b);
}

#endif
