/* Works out a file's delimiter, header and line end from its first bytes. No I/O. */
#ifndef FARO_SHUFFLE_HEAD_H
#define FARO_SHUFFLE_HEAD_H

#include "format.h"
#include "tools/common/basics.h"

#include <faro/text.h>

#include <faro/status.h>

#define HEAD_DETECT_TITLES UINT64_MAX

/* What the user has said of the inputs. */
typedef struct head_hints {
    format_kind_t kind;
    const char *key;
    bool has_header;
    /* 0: detect it. */
    char delimiter;
    /* If not 0, the delimiter that settles a tie. */
    char likely_delimiter;
    /* Lines to drop, or HEAD_DETECT_TITLES. */
    uint64_t skip;
} head_hints_t;

typedef struct head {
    /* No header and no records. */
    bool empty;
    char delimiter;
    char line_end[3];
    /* Lines that were dropped unasked. */
    bool sep_line;
    uint64_t title_lines;
    /* The header's line, from 1, and its place in the sample, without its line end. */
    uint64_t header_line;
    size_t header_offset;
    size_t header_size;
    /* If not 0, the line of a row below that fits the key, as the header does not. */
    uint64_t likelier_line;
    /* The rows have more fields than the header has names. */
    bool outgrown;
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

/* "commas", "tabs" and so on. */
const char *head_delimiter_name(char delimiter);

#endif
