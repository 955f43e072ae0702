/* Splits text into records and hashes their keys. No I/O, no allocation, no state between calls. */
#ifndef FARO_SHUFFLE_RECORDS_H
#define FARO_SHUFFLE_RECORDS_H

#include "format.h"
#include "names.h"
#include "scan.h"

/* The largest format_t.record_size. */
#define MAX_RECORD_SIZE ((size_t)1 << 31)

enum { NAME_OUTLINES = 8192 };

/* What the records of one input are held to. */
typedef struct splitter {
    format_t format;
    scan_fn scan;
    /* A row is dropped if its key has this hash and it has these names. They may be empty. */
    uint64_t header_hash;
    names_t header;
    bool is_name[NAME_OUTLINES]; /* by the outline of a field: it may be one of those names */
    bool has_sep_line;           /* the input began with one, so others are dropped too */
} splitter_t;

typedef struct record {
    /* In the text that was split. The size includes the line end. */
    uint32_t offset;
    uint32_t size;
    /* XXH3_64bits of the key. */
    uint64_t hash;
} record_t;

typedef enum split_fault {
    SPLIT_OK,
    SPLIT_WRONG_WIDTH,
    /* A field beyond the header's is not empty. */
    SPLIT_EXTRA_FIELD,
    SPLIT_NO_KEY,
    SPLIT_UNTIDY,
    SPLIT_SWALLOWED_ROWS,
    /* The header's names in another order, or with the key's spelled in another way. */
    SPLIT_ALTERED_HEADER,
    SPLIT_OPEN_QUOTE,
    SPLIT_TOO_LONG,
    /* The text ends within a fixed record. */
    SPLIT_CUT_SHORT
} split_fault_t;

typedef struct batch {
    /* The bytes that the records and any dropped lines took: 0 if more text is needed. */
    size_t consumed;
    /* The line ends in those bytes, or before a fault. A fixed record counts as a line. */
    uint64_t lines;
    size_t repeated_headers;
    /* The batch ends with the text's last record, which has no line end. */
    bool unterminated;
    size_t count;
    record_t records[SCAN_WINDOW / 2];
    scan_t scratch;
} batch_t;

/* Fills in `is_name`, which starts as zeros, from `header`. */
void records_watch_names(splitter_t *splitter);

/* Takes some records from the start of `text`, which is not empty. `last` says that no text
 * follows. A fault is reported when the record that has it comes first. */
split_fault_t records_split(const splitter_t *splitter, faro_text_t text, bool last,
                            batch_t *batch);

/* The hash of the key of a row that has no line end, and reaches the key. */
uint64_t records_hash(const format_t *format, faro_text_t row);

#endif
