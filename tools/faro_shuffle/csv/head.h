/* Works out a file's layout, header and line end from its first bytes. No I/O. */
#ifndef FARO_SHUFFLE_HEAD_H
#define FARO_SHUFFLE_HEAD_H

#include "format.h"

#define HEAD_DETECT_TITLES UINT64_MAX

typedef enum header_hint {
    /* There is one, unless the row reads as a record. */
    HEADER_LIKELY,
    HEADER_PRESENT,
    HEADER_ABSENT
} header_hint_t;

/* What the user has said of the inputs. */
typedef struct head_hints {
    /* Complete, but for what only the input can tell: its widths, the columns of a key in its
     * header, a delimiter that is 0, and whether a dialect that may be `spaced` is. */
    format_t format;
    const char *key;
    header_hint_t header;
    /* If not 0, the delimiter that settles a tie. */
    char likely_delimiter;
    /* Lines to drop, or HEAD_DETECT_TITLES. */
    uint64_t skip;
} head_hints_t;

typedef struct head {
    /* No header and no records. */
    bool empty;
    layout_t layout;
    char line_end[3];
    /* Lines that were dropped unasked. */
    bool sep_line;
    uint64_t title_lines;
    /* The header's line, from 1, and its place in the sample, without its line end. */
    uint64_t header_line;
    size_t header_offset;
    size_t header_size;
    /* Where the records start, and the line ends before that. */
    uint64_t data_offset;
    uint64_t data_lines;
} head_t;

typedef enum sample_extent {
    /* The caller can bring a larger sample, which FARO_ERR_AGAIN asks for. */
    SAMPLE_PARTIAL,
    SAMPLE_LARGEST,
    SAMPLE_WHOLE_FILE
} sample_extent_t;

/* `sample` is the start of a file, after decoding. A failure's message starts with `name`. */
faro_status_t head_read(const head_hints_t *hints, const char *name, faro_text_t sample,
                        sample_extent_t extent, head_t *head);

#endif
