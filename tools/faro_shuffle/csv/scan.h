/* Finds the delimiters and line ends that lie outside quotes, 64 bytes at a time. */
#ifndef FARO_SHUFFLE_SCAN_H
#define FARO_SHUFFLE_SCAN_H

#include "grammar.h"

enum {
    /* The most that one scan takes. Its text and its results stay in the nearest caches. */
    SCAN_WINDOW = 32 * 1024,
    /* A scan writes entries in groups, and so a little past the last that counts. */
    SCAN_SLACK = 64
};

typedef struct scan {
    /* The offset of each byte that ends a field. A CRLF has one mark, at its CR. */
    uint16_t marks[SCAN_WINDOW + SCAN_SLACK];
    /* Which of the marks end a record. */
    uint16_t ends[SCAN_WINDOW + SCAN_SLACK];
    size_t num_ends;
    /* As csv_count_lines gives. */
    size_t lines;
    /* Some field has text after its closing quote. */
    bool untidy;
    bool has_quoted_delimiter;
} scan_t;

static inline bool scan_knows(csv_dialect_t dialect)
{
    return dialect.escape == '\0' && !dialect.spaced;
}

/* `text` starts where a record does, and has at most SCAN_WINDOW bytes. */
typedef void (*scan_fn)(faro_text_t text, csv_dialect_t dialect, scan_t *scan);

typedef struct scanner {
    const char *name;
    scan_fn scan;
} scanner_t;

/* The forms that this processor can run, from the fastest to the portable one. All give the same
 * results. Returns how many there are. */
size_t scan_available(const scanner_t **scanners);

#endif
