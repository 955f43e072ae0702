/* What a record is, and which of its bytes are its key. */
#ifndef FARO_SHUFFLE_FORMAT_H
#define FARO_SHUFFLE_FORMAT_H

#include <stddef.h>

enum { MAX_KEY_PARTS = 64 };

typedef enum format_kind { FORMAT_CSV, FORMAT_LINES, FORMAT_FIXED } format_kind_t;

typedef struct key_part {
    /* From 0: a column, or a byte of a fixed record. */
    size_t at;
    /* Fixed records only. */
    size_t size;
} key_part_t;

/* Holds no pointers, so that it can be sent to other ranks. */
typedef struct format {
    format_kind_t kind;
    char delimiter;
    /* The size of a fixed record, and otherwise the most that one may have before its line end. */
    size_t record_size;
    /* The fields that a row needs for its key. */
    size_t min_fields;
    size_t num_key_parts;
    key_part_t key[MAX_KEY_PARTS];
} format_t;

#endif
