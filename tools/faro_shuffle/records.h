/* Splits text into records and hashes their keys. No I/O, no allocation, no state between calls. */
#ifndef FARO_SHUFFLE_RECORDS_H
#define FARO_SHUFFLE_RECORDS_H

#include "format.h"
#include "scan.h"

/* The largest format_t.record_size. */
#define MAX_RECORD_SIZE ((size_t)1 << 31)

typedef struct record {
    /* In the text that was split. The size includes the line end. */
    uint32_t offset;
    uint32_t size;
    /* XXH3_64bits of the key. */
    uint64_t hash;
} record_t;

typedef enum split_fault {
    SPLIT_OK,
    SPLIT_SHORT_ROW,
    SPLIT_OPEN_QUOTE,
    SPLIT_TOO_LONG,
    /* The text ends within a fixed record. */
    SPLIT_CUT_SHORT
} split_fault_t;

typedef struct batch {
    /* The bytes that the records and any blank lines took: 0 if more text is needed. */
    size_t consumed;
    /* The line ends in those bytes, or before a fault. A fixed record counts as a line. */
    uint64_t lines;
    /* The batch is the text's last record, which has no line end. */
    bool unterminated;
    /* If not, no field has text after its closing quote. */
    bool may_be_untidy;
    /* Of a row that is too short. */
    size_t fields;
    size_t count;
    record_t records[SCAN_WINDOW / 2];
    scan_t scratch;
} batch_t;

/* Takes some records from the start of `text`, which is not empty. `last` says that no text
 * follows. A fault is reported when the record that has it comes first. */
split_fault_t records_split(const format_t *format, scan_fn scan, faro_text_t text, bool last,
                            batch_t *batch);

#endif
