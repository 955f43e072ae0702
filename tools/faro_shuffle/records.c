/*
 * Splits text into records and hashes their keys.
 *
 * Ordinary records come from the marks of a scan. One that is longer than the scan's window, last
 * in the text or at fault is read by the plain grammar instead.
 */
#include "records.h"

#include "csv.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A key that is not one run of the input is pieced together here, or streamed if it is long. */
typedef struct key_hasher {
    XXH3_state_t stream;
    size_t size;
    char bytes[512];
} key_hasher_t;

static void key_add(key_hasher_t *key, faro_text_t run)
{
    if (key->size + run.size <= sizeof key->bytes) {
        memcpy(key->bytes + key->size, run.data, run.size);
    } else {
        if (key->size <= sizeof key->bytes) {
            XXH3_INITSTATE(&key->stream);
            XXH3_64bits_reset(&key->stream);
            XXH3_64bits_update(&key->stream, key->bytes, key->size);
        }
        XXH3_64bits_update(&key->stream, run.data, run.size);
    }
    key->size += run.size;
}

__attribute__((noinline)) static uint64_t hash_pieces(const format_t *format,
                                                      const faro_text_t *parts)
{
    key_hasher_t key;
    key.size = 0;
    for (size_t i = 0; i < format->num_key_parts; i++) {
        if (i > 0) {
            key_add(&key, faro_text_of("\x1f"));
        }
        csv_value_t value =
            format->kind == FORMAT_CSV ? csv_value(parts[i]) : (csv_value_t){.rest = parts[i]};
        for (faro_text_t run; csv_next_run(&value, &run);) {
            key_add(&key, run);
        }
    }
    return key.size <= sizeof key.bytes ? XXH3_64bits(key.bytes, key.size)
                                        : XXH3_64bits_digest(&key.stream);
}

/* `parts` are as the record has them, quotes and all. */
static inline uint64_t hash_key(const format_t *format, const faro_text_t *parts)
{
    if (format->num_key_parts != 1) {
        return hash_pieces(format, parts);
    }
    faro_text_t key = parts[0];
    if (format->kind == FORMAT_CSV && key.size > 0 && key.data[0] == '"') {
        if (memchr(key.data + 1, '"', key.size - 1) != key.data + key.size - 1) {
            return hash_pieces(format, parts);
        }
        key = faro_text_slice(key, 1, key.size - 1);
    }
    return XXH3_64bits(key.data, key.size);
}

/* Flattened, because a call costs as much as the hash of a short key. */
__attribute__((flatten)) static void split_scanned(const format_t *format, scan_fn scan,
                                                   faro_text_t text, batch_t *batch)
{
    /* The last byte is left out, because a CR there may be half of a CRLF. */
    const faro_text_t window = faro_text_slice(text, 0, MIN_OF(text.size - 1, (size_t)SCAN_WINDOW));
    const scan_t *found = &batch->scratch;
    scan(window, (char)(format->kind == FORMAT_CSV ? format->delimiter : SCAN_NO_FIELDS),
         &batch->scratch);

    record_t *record = batch->records;
    size_t start = 0;
    size_t first_mark = 0;
    for (size_t i = 0; i < found->num_ends; i++) {
        const size_t last_mark = found->ends[i];
        const size_t end = found->marks[last_mark];
        const size_t next = csv_past_line_end(text, end);
        if (end > start) {
            if (last_mark - first_mark + 1 < format->min_fields ||
                end - start > format->record_size) {
                break;
            }
            faro_text_t parts[MAX_KEY_PARTS];
            size_t k = 0;
            do {
                const size_t column = format->key[k].at;
                const uint16_t *mark = &found->marks[first_mark + column];
                parts[k] = faro_text_slice(text, column == 0 ? start : mark[-1] + 1U, *mark);
            } while (++k < format->num_key_parts);
            *record++ =
                (record_t){(uint32_t)start, (uint32_t)(next - start), hash_key(format, parts)};
        }
        start = next;
        first_mark = last_mark + 1;
    }
    batch->count = (size_t)(record - batch->records);
    batch->consumed = start;
    batch->may_be_untidy = found->untidy;
    if (start > 0) {
        batch->lines =
            found->lines - csv_count_lines(faro_text_from(window, MIN_OF(start, window.size)));
    }
}

/* Returns the number of fields, or enough of them for the key. */
static size_t find_key_fields(const format_t *format, faro_text_t row, faro_text_t *parts)
{
    csv_fields_t fields = {.rest = row, .delimiter = format->delimiter};
    size_t column = 0;
    for (faro_text_t field; column < format->min_fields && csv_next_field(&fields, &field);
         column++) {
        for (size_t k = 0; k < format->num_key_parts; k++) {
            if (format->key[k].at == column) {
                parts[k] = field;
            }
        }
    }
    return column;
}

static uint64_t lines_before_last_field(char delimiter, faro_text_t row)
{
    csv_fields_t fields = {.rest = row, .delimiter = delimiter};
    faro_text_t field = row;
    while (csv_next_field(&fields, &field)) {
    }
    return csv_count_lines(faro_text_slice(row, 0, row.size - field.size));
}

/* A line of spaces is a record only if it has a key. */
static bool is_stray_space(const format_t *format, faro_text_t row)
{
    size_t at = 0;
    while (at < row.size && (row.data[at] == ' ' || row.data[at] == '\t') &&
           row.data[at] != format->delimiter) {
        at++;
    }
    return at == row.size && format->min_fields > 1;
}

static split_fault_t split_one(const format_t *format, faro_text_t text, bool last, batch_t *batch)
{
    const bool csv = format->kind == FORMAT_CSV;
    csv_state_t state = CSV_OPEN;
    const size_t end = csv ? csv_record_end(&state, format->delimiter, text) : csv_line_end(text);
    if (end > format->record_size) {
        return SPLIT_TOO_LONG;
    }
    if (end + 1 >= text.size && !last) {
        return SPLIT_OK;
    }
    const faro_text_t row = faro_text_slice(text, 0, end);
    if (state == CSV_QUOTED) {
        batch->lines = lines_before_last_field(format->delimiter, row);
        return SPLIT_OPEN_QUOTE;
    }
    const size_t next = end < text.size ? csv_past_line_end(text, end) : end;
    if (end > 0 && !is_stray_space(format, row)) {
        faro_text_t parts[MAX_KEY_PARTS] = {row};
        batch->fields = csv ? find_key_fields(format, row, parts) : 1;
        if (batch->fields < format->min_fields) {
            return SPLIT_SHORT_ROW;
        }
        batch->records[batch->count++] = (record_t){0, (uint32_t)next, hash_key(format, parts)};
    }
    batch->unterminated = batch->count > 0 && end == text.size;
    batch->consumed = next;
    batch->may_be_untidy = csv;
    batch->lines = csv_count_lines(faro_text_slice(text, 0, next));
    return SPLIT_OK;
}

static split_fault_t split_fixed(const format_t *format, faro_text_t text, bool last,
                                 batch_t *batch)
{
    const size_t size = format->record_size;
    const size_t whole = MIN_OF(text.size, MAX_RECORD_SIZE) / size;
    batch->count = MIN_OF(whole, COUNT_OF(batch->records));
    for (size_t i = 0; i < batch->count; i++) {
        faro_text_t parts[MAX_KEY_PARTS];
        size_t k = 0;
        do {
            parts[k] = (faro_text_t){text.data + i * size + format->key[k].at, format->key[k].size};
        } while (++k < format->num_key_parts);
        batch->records[i] =
            (record_t){(uint32_t)(i * size), (uint32_t)size, hash_key(format, parts)};
    }
    batch->consumed = batch->count * size;
    batch->lines = batch->count;
    return whole == 0 && last ? SPLIT_CUT_SHORT : SPLIT_OK;
}

split_fault_t records_split(const format_t *format, scan_fn scan, faro_text_t text, bool last,
                            batch_t *batch)
{
    batch->lines = 0;
    batch->unterminated = false;
    batch->may_be_untidy = false;
    if (format->kind == FORMAT_FIXED) {
        return split_fixed(format, text, last, batch);
    }
    split_scanned(format, scan, text, batch);
    return batch->consumed > 0 ? SPLIT_OK : split_one(format, text, last, batch);
}
