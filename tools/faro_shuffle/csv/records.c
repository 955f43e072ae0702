/*
 * Splits text into records and hashes their keys.
 *
 * Ordinary records come from the marks of a scan. One that may break a rule, is longer than the
 * scan's window or is last in the text is read by the plain grammar, which has the last word. So
 * are all records of a dialect that the scan does not know.
 */
#include "records.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A key that is not one run of the input is pieced together here, or streamed if it is long. */
typedef struct key_hasher {
    XXH3_state_t stream;
    size_t size;
    char bytes[512];
} key_hasher_t;

/* A row as the plain grammar reads it. */
typedef struct parsed_row {
    size_t fields;
    bool untidy;
    bool has_extra_text;
    faro_text_t key[MAX_KEY_PARTS];
} parsed_row_t;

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

/* `parts` are as the record has them, quotes and all. */
__attribute__((noinline)) static uint64_t hash_pieces(const format_t *format,
                                                      const faro_text_t *parts, size_t count)
{
    key_hasher_t key;
    key.size = 0;
    for (size_t i = 0; i < count; i++) {
        if (i > 0) {
            key_add(&key, faro_text_of("\x1f"));
        }
        csv_value_t value = csv_value(format->layout.dialect, parts[i]);
        for (faro_text_t run; csv_next_run(&value, &run);) {
            key_add(&key, run);
        }
    }
    return key.size <= sizeof key.bytes ? XXH3_64bits(key.bytes, key.size)
                                        : XXH3_64bits_digest(&key.stream);
}

/* The same, but faster, for a dialect with no escape. */
static inline uint64_t hash_key(const format_t *format, const faro_text_t *parts, size_t count)
{
    if (count != 1) {
        return hash_pieces(format, parts, count);
    }
    const char quote = format->layout.dialect.quote;
    faro_text_t key = parts[0];
    if (key.size > 0 && key.data[0] == quote && quote != '\0') {
        if (memchr(key.data + 1, quote, key.size - 1) != key.data + key.size - 1) {
            return hash_pieces(format, parts, 1);
        }
        key = faro_text_slice(key, 1, key.size - 1);
    }
    return XXH3_64bits(key.data, key.size);
}

static bool is_empty(csv_dialect_t dialect, faro_text_t field)
{
    csv_value_t value = csv_value(dialect, field);
    faro_text_t run = {0};
    while (run.size == 0 && csv_next_run(&value, &run)) {
    }
    return run.size == 0;
}

static void parse_row(const format_t *format, faro_text_t text, parsed_row_t *row)
{
    const layout_t *layout = &format->layout;
    csv_fields_t fields = csv_fields(layout->dialect, text);
    row->has_extra_text = false;
    for (size_t k = 0; k < MAX_OF(format->num_key_parts, 1); k++) {
        row->key[k] = faro_text_slice(text, 0, 0);
    }
    for (faro_text_t field; csv_next_field(&fields, &field);) {
        for (size_t k = 0; k < format->num_key_parts; k++) {
            row->key[k] = format->key[k].at == fields.count - 1 ? field : row->key[k];
        }
        row->has_extra_text |= fields.count > layout->columns && !is_empty(layout->dialect, field);
    }
    row->fields = fields.count;
    row->untidy = fields.untidy;
}

uint64_t records_hash(const format_t *format, faro_text_t row)
{
    parsed_row_t parsed;
    parse_row(format, row, &parsed);
    return hash_pieces(format, parsed.key, format->num_key_parts);
}

/* It is the same for an ASCII name in any letter case, and with any quotes or spaces around it. */
static inline size_t outline_of(faro_text_t field, char quote)
{
    enum { LOWER_CASE = 0x20, RADIX = 37 };
    const char *first = field.data;
    const char *end = field.data + field.size;
    while (first < end && (*first == ' ' || *first == quote)) {
        first++;
    }
    if (first == end) {
        return 0;
    }
    while (end[-1] == ' ' || end[-1] == quote) {
        end--;
    }
    const size_t letters =
        ((size_t)(uint8_t)*first | LOWER_CASE) * RADIX + ((uint8_t)end[-1] | LOWER_CASE);
    return (letters * RADIX + (size_t)(end - first)) % NAME_OUTLINES;
}

void records_watch_names(splitter_t *splitter)
{
    const names_t header = splitter->header;
    csv_fields_t fields = csv_fields(header.dialect, header.text);
    for (faro_text_t name; header.text.size > 0 && csv_next_field(&fields, &name);) {
        splitter->is_name[outline_of(name, header.dialect.quote)] = true;
    }
}

static inline bool may_be_name(const splitter_t *splitter, faro_text_t field)
{
    return splitter->is_name[outline_of(field, splitter->format.layout.dialect.quote)];
}

static split_fault_t find_fault(const format_t *format, faro_text_t text, const parsed_row_t *row)
{
    if (format_doubts_quotes(format) &&
        csv_swallows_rows('\t', text, row->fields, format->layout.columns)) {
        return SPLIT_SWALLOWED_ROWS;
    }
    if (!format->ragged && row->untidy) {
        return SPLIT_UNTIDY;
    }
    if (!format->ragged && row->fields != format->layout.width) {
        return SPLIT_WRONG_WIDTH;
    }
    if (!format->ragged && row->has_extra_text) {
        return SPLIT_EXTRA_FIELD;
    }
    return row->fields < format->min_fields ? SPLIT_NO_KEY : SPLIT_OK;
}

/* Adds the row from `start` to `end` to the batch, or drops it, or finds its fault. */
__attribute__((noinline)) static split_fault_t
take_row(const splitter_t *splitter, faro_text_t text, size_t start, size_t end, batch_t *batch)
{
    const format_t *format = &splitter->format;
    const csv_dialect_t dialect = format->layout.dialect;
    const faro_text_t row = faro_text_slice(text, start, end);
    /* A line of spaces is a record only where one field makes a row. */
    const size_t fewest_fields = format->ragged ? format->min_fields : format->layout.width;
    if (row.size > format->record_size) {
        return SPLIT_TOO_LONG;
    }
    if (row.size == 0 || (fewest_fields > 1 && csv_is_blank(dialect, row)) ||
        (splitter->has_sep_line && csv_read_sep_line(row) == dialect.delimiter)) {
        return SPLIT_OK;
    }
    parsed_row_t parsed;
    parse_row(format, row, &parsed);
    const uint64_t hash = hash_pieces(format, parsed.key, format->num_key_parts);
    if (hash == splitter->header_hash && splitter->header.text.size > 0 && !parsed.untidy &&
        names_agree((names_t){row, dialect}, splitter->header)) {
        batch->repeated_headers++;
        return SPLIT_OK;
    }
    if (!format->ragged && splitter->header.text.size > 0 && may_be_name(splitter, parsed.key[0]) &&
        names_are_the_same_set((names_t){row, dialect}, splitter->header)) {
        return SPLIT_ALTERED_HEADER;
    }
    const split_fault_t fault = find_fault(format, row, &parsed);
    if (fault == SPLIT_OK) {
        const size_t size = csv_past_line_end(text, end) - start;
        batch->records[batch->count++] = (record_t){(uint32_t)start, (uint32_t)size, hash};
        batch->unterminated = end == text.size;
    }
    return fault;
}

/* What a scanned row must look like to need no second look. */
typedef struct usual_shape {
    size_t fewest_fields;
    size_t most_fields;
    size_t empty_fields;
} usual_shape_t;

static usual_shape_t usual_shape(const format_t *format, const scan_t *found)
{
    const layout_t *layout = &format->layout;
    const bool may_swallow = found->has_quoted_delimiter && found->lines > found->num_ends;
    if ((found->untidy && !format->ragged) || (may_swallow && format_doubts_quotes(format))) {
        return (usual_shape_t){.most_fields = 0};
    }
    if (format->ragged) {
        return (usual_shape_t){format->min_fields, SIZE_MAX, 0};
    }
    return (usual_shape_t){MAX_OF(layout->width, format->min_fields), layout->width,
                           layout->width - layout->columns};
}

/* Flattened, because a call costs as much as the hash of a short key. */
__attribute__((flatten)) static void split_scanned(const splitter_t *splitter, faro_text_t text,
                                                   batch_t *batch)
{
    const format_t *format = &splitter->format;
    /* The last byte is left out, because a CR there may be half of a CRLF. */
    const faro_text_t window = faro_text_slice(text, 0, MIN_OF(text.size - 1, (size_t)SCAN_WINDOW));
    const scan_t *found = &batch->scratch;
    splitter->scan(window, format->layout.dialect, &batch->scratch);
    const usual_shape_t usual = usual_shape(format, found);
    const size_t too_short = splitter->has_sep_line ? CSV_LONGEST_SEP_LINE : 0;

    size_t count = 0;
    size_t start = 0;
    size_t first_mark = 0;
    for (size_t i = 0; i < found->num_ends; i++) {
        const size_t last_mark = found->ends[i];
        const size_t fields = last_mark - first_mark + 1;
        const size_t end = found->marks[last_mark];
        const size_t next = csv_past_line_end(text, end);
        /* The scan has taken a quote that follows a byte-order mark for data. */
        if (text.data[start] == CSV_BYTE_ORDER_MARK[0] &&
            csv_starts_with_mark(faro_text_from(text, start))) {
            break;
        }
        uint64_t hash = splitter->header_hash;
        if (fields >= usual.fewest_fields && fields <= usual.most_fields &&
            end - start > too_short && end - start <= format->record_size &&
            end - found->marks[last_mark - usual.empty_fields] == usual.empty_fields) {
            faro_text_t parts[MAX_KEY_PARTS];
            size_t k = 0;
            do {
                const size_t column = format->key[k].at;
                const uint16_t *mark = &found->marks[first_mark + column];
                parts[k] = faro_text_slice(text, column == 0 ? start : mark[-1] + 1U, *mark);
            } while (++k < format->num_key_parts);
            if (__builtin_expect(!may_be_name(splitter, parts[0]), 1)) {
                hash = hash_key(format, parts, k);
            }
        }
        if (__builtin_expect(hash != splitter->header_hash, 1)) {
            batch->records[count++] = (record_t){(uint32_t)start, (uint32_t)(next - start), hash};
        } else if (end > start) {
            batch->count = count;
            if (take_row(splitter, text, start, end, batch) != SPLIT_OK) {
                break;
            }
            count = batch->count;
        }
        start = next;
        first_mark = last_mark + 1;
    }
    batch->count = count;
    batch->consumed = start;
    if (start > 0) {
        batch->lines =
            found->lines - csv_count_lines(faro_text_from(window, MIN_OF(start, window.size)));
    }
}

static uint64_t lines_before_last_field(csv_dialect_t dialect, faro_text_t row)
{
    csv_fields_t fields = csv_fields(dialect, row);
    faro_text_t field = row;
    while (csv_next_field(&fields, &field)) {
    }
    return csv_count_lines(faro_text_slice(row, 0, row.size - field.size));
}

/* Takes the next record, or the byte-order mark of a file that was joined on. Leaves
 * batch->consumed as it is if it needs more text. */
static split_fault_t split_one(const splitter_t *splitter, faro_text_t text, bool last,
                               batch_t *batch)
{
    const size_t start = batch->consumed;
    const faro_text_t rest = faro_text_from(text, start);
    if (csv_starts_with_mark(rest)) {
        batch->consumed += strlen(CSV_BYTE_ORDER_MARK);
        return SPLIT_OK;
    }
    csv_state_t state = CSV_OPEN;
    const size_t size = csv_record_end(&state, splitter->format.layout.dialect, rest);
    if (size > splitter->format.record_size) {
        return SPLIT_TOO_LONG;
    }
    if (size + 1 >= rest.size && !last) {
        return SPLIT_OK;
    }
    const split_fault_t fault = state == CSV_QUOTED
                                    ? SPLIT_OPEN_QUOTE
                                    : take_row(splitter, text, start, start + size, batch);
    if (fault == SPLIT_OK) {
        batch->consumed += csv_past_line_end(rest, size);
    }
    return fault;
}

/* Takes records until they have `enough` bytes. */
static split_fault_t split_plainly(const splitter_t *splitter, faro_text_t text, bool last,
                                   size_t enough, batch_t *batch)
{
    split_fault_t fault;
    size_t before;
    do {
        before = batch->consumed;
        fault = split_one(splitter, text, last, batch);
    } while (batch->consumed > before && batch->consumed < MIN_OF(enough, text.size));
    batch->lines = csv_count_lines(faro_text_slice(text, 0, batch->consumed));
    if (batch->consumed > 0) {
        return SPLIT_OK;
    }
    if (fault == SPLIT_OPEN_QUOTE) {
        batch->lines = lines_before_last_field(splitter->format.layout.dialect, text);
    }
    return fault;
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
            (record_t){(uint32_t)(i * size), (uint32_t)size, hash_key(format, parts, k)};
    }
    batch->consumed = batch->count * size;
    batch->lines = batch->count;
    return whole == 0 && last ? SPLIT_CUT_SHORT : SPLIT_OK;
}

split_fault_t records_split(const splitter_t *splitter, faro_text_t text, bool last, batch_t *batch)
{
    memset(batch, 0, offsetof(batch_t, records));
    if (splitter->format.kind == FORMAT_FIXED) {
        return split_fixed(&splitter->format, text, last, batch);
    }
    if (!scan_knows(splitter->format.layout.dialect)) {
        return split_plainly(splitter, text, last, SCAN_WINDOW, batch);
    }
    split_scanned(splitter, text, batch);
    return batch->consumed > 0 ? SPLIT_OK : split_plainly(splitter, text, last, 1, batch);
}
