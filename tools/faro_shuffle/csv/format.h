/* What a record is, and which of its bytes are its key. */
#ifndef FARO_SHUFFLE_FORMAT_H
#define FARO_SHUFFLE_FORMAT_H

#include "grammar.h"

enum { MAX_KEY_PARTS = 64 };

/* Ends every refusal of a row. */
#define FLAGS_TO_TRY "; try -d CHAR, --quote CHAR|none, --escape CHAR, --skip LINES or --ragged"

typedef enum format_kind { FORMAT_CSV, FORMAT_LINES, FORMAT_FIXED } format_kind_t;

typedef struct key_part {
    /* From 0: a column, or a byte of a fixed record. */
    size_t at;
    /* Fixed records only. */
    size_t size;
} key_part_t;

/* How one input is written. Lines are a table of one column, with no quote. */
typedef struct layout {
    csv_dialect_t dialect;
    /* The fields of the header, and those of each row. A row's extra fields are empty. */
    size_t columns;
    size_t width;
} layout_t;

/* Holds no pointers, so that it can be sent to other ranks. */
typedef struct format {
    format_kind_t kind;
    /* Rows may have any width that reaches the key, and text after a closing quote. */
    bool ragged;
    /* The user has said what the quote is. */
    bool quote_is_known;
    layout_t layout;
    /* The size of a fixed record, and otherwise the most that one may have before its line end. */
    size_t record_size;
    /* The fields that a row needs for its key. */
    size_t min_fields;
    size_t num_key_parts;
    key_part_t key[MAX_KEY_PARTS];
} format_t;

/* Much tab-separated text has no quoting, and a quote in it is data. */
static inline bool format_doubts_quotes(const format_t *format)
{
    return format->layout.dialect.delimiter == '\t' && !format->quote_is_known;
}

#endif
