/* What must hold of the parsers on any input. */
#include "properties.h"

#include "tools/faro_shuffle/csv/faults.h"
#include "tools/faro_shuffle/csv/key.h"

#include <stdlib.h>
#include <xxhash.h>

/* A reader that shares no code with the product. */
typedef struct naive {
    const format_t *format;
    faro_text_t text;
    size_t at;
    /* Of the record last read. */
    size_t begin;
    size_t end;
    size_t last_field;
    size_t fields;
    bool unclosed;
    bool untidy;
    bool has_extra_text;
} naive_t;

static void *allocate(size_t size)
{
    void *memory = malloc(size + 1);
    if (memory == NULL) {
        abort();
    }
    return memory;
}

static bool next_is(const naive_t *naive, char byte)
{
    return naive->at < naive->text.size && naive->text.data[naive->at] == byte;
}

static bool take(naive_t *naive, char byte)
{
    const bool found = next_is(naive, byte);
    naive->at += found;
    return found;
}

static bool take_special(naive_t *naive, char byte)
{
    return byte != '\0' && take(naive, byte);
}

static bool at_field_end(const naive_t *naive)
{
    return naive->at == naive->text.size || next_is(naive, '\r') || next_is(naive, '\n') ||
           next_is(naive, naive->format->layout.dialect.delimiter);
}

static char *copy_byte(naive_t *naive, char *out)
{
    if (take_special(naive, naive->format->layout.dialect.escape) &&
        naive->at == naive->text.size) {
        naive->unclosed = true;
        return out;
    }
    *out = naive->text.data[naive->at++];
    return out + 1;
}

/* Appends the field's value at `out`, and returns where that ends. */
static char *read_field(naive_t *naive, char *out)
{
    const csv_dialect_t dialect = naive->format->layout.dialect;
    if (dialect.spaced && naive->fields > 0) {
        take(naive, ' ');
    }
    naive->last_field = naive->at;
    naive->unclosed = take_special(naive, dialect.quote);
    while (naive->unclosed && naive->at < naive->text.size) {
        if (take(naive, dialect.quote) && !next_is(naive, dialect.quote)) {
            naive->unclosed = false;
            naive->untidy |= !at_field_end(naive);
        } else {
            out = copy_byte(naive, out);
        }
    }
    while (!at_field_end(naive)) {
        out = copy_byte(naive, out);
    }
    return out;
}

/* Reads the next record that is not empty, and hashes its key. False at the end. */
static bool read_row(naive_t *naive, uint64_t *hash)
{
    for (size_t before = SIZE_MAX; before != naive->at;) {
        before = naive->at;
        const bool marked = csv_starts_with_mark(faro_text_from(naive->text, naive->at));
        naive->at += marked ? 3 : next_is(naive, '\r') || next_is(naive, '\n');
    }
    naive->untidy = false;
    naive->has_extra_text = false;
    naive->begin = naive->at;
    if (naive->at == naive->text.size) {
        return false;
    }
    const format_t *format = naive->format;
    char *key = allocate((naive->text.size + 1) * (format->num_key_parts + 1));
    char *end = key;
    for (size_t k = 0; k < format->num_key_parts; k++) {
        naive->at = naive->begin;
        naive->fields = 0;
        do {
            char *value_end = read_field(naive, end);
            naive->has_extra_text |= naive->fields >= format->layout.columns && value_end > end;
            end = naive->fields++ == format->key[k].at ? value_end : end;
        } while (format->kind == FORMAT_CSV && take(naive, format->layout.dialect.delimiter));
        *end++ = '\x1f';
    }
    *hash = XXH3_64bits(key, (size_t)(end - key) - 1);
    free(key);
    naive->end = naive->at;
    take(naive, '\r');
    take(naive, '\n');
    return true;
}

static bool swallows_rows(const naive_t *naive)
{
    size_t tabs = 0;
    size_t full_lines = 0;
    for (size_t at = naive->begin; at < naive->end; at++) {
        const size_t before = tabs;
        for (; at < naive->end && !csv_is_line_end(naive->text.data[at]); at++) {
            tabs += naive->text.data[at] == '\t';
        }
        full_lines += tabs - before + 1 >= naive->format->layout.columns;
    }
    return naive->format->layout.columns > 1 && tabs >= naive->fields && full_lines > 1;
}

static split_fault_t fault_of(const naive_t *naive)
{
    const format_t *format = naive->format;
    const bool strict = !format->ragged;
    return naive->end - naive->begin > format->record_size        ? SPLIT_TOO_LONG
           : naive->unclosed                                      ? SPLIT_OPEN_QUOTE
           : format_doubts_quotes(format) && swallows_rows(naive) ? SPLIT_SWALLOWED_ROWS
           : strict && naive->untidy                              ? SPLIT_UNTIDY
           : strict && naive->fields != format->layout.width      ? SPLIT_WRONG_WIDTH
           : strict && naive->has_extra_text                      ? SPLIT_EXTRA_FIELD
           : naive->fields < format->min_fields                   ? SPLIT_NO_KEY
                                                                  : SPLIT_OK;
}

/* The same, but it passes over lines of spaces that are too narrow to be rows. */
static bool read_record(naive_t *naive, uint64_t *hash)
{
    const split_fault_t too_narrow = naive->format->ragged ? SPLIT_NO_KEY : SPLIT_WRONG_WIDTH;
    while (read_row(naive, hash)) {
        size_t spaces = 0;
        for (size_t at = naive->begin; at < naive->end; at++) {
            spaces += naive->text.data[at] == ' ' || naive->text.data[at] == '\t';
        }
        if (fault_of(naive) != too_narrow || naive->fields > 1 ||
            spaces < naive->end - naive->begin) {
            return true;
        }
    }
    return false;
}

static const char *compare_marks(faro_text_t text, csv_dialect_t dialect, const scan_t *scan)
{
    size_t marks = 0;
    size_t ends = 0;
    bool untidy = false;
    bool has_quoted_delimiter = false;
    for (size_t at = 0; at < text.size; at = csv_past_line_end(text, at), marks++) {
        csv_state_t state = CSV_OPEN;
        const size_t size = csv_field_end(&state, dialect, faro_text_from(text, at));
        untidy |= state == CSV_UNTIDY;
        has_quoted_delimiter |= memchr(text.data + at, dialect.delimiter, size) != NULL;
        at += size;
        if (at == text.size) {
            break;
        }
        if (scan->marks[marks] != at) {
            return "a mark is misplaced";
        }
        if (csv_is_line_end(text.data[at]) &&
            (ends == scan->num_ends || scan->ends[ends++] != marks)) {
            return "a record's end is missing";
        }
    }
    if (scan->untidy != untidy || scan->has_quoted_delimiter != has_quoted_delimiter) {
        return "text after a closing quote, or a quoted delimiter, is missed or invented";
    }
    return ends == scan->num_ends && scan->lines == csv_count_lines(text) ? NULL
                                                                          : "a count is wrong";
}

const char *check_scanners(faro_text_t text, csv_dialect_t dialect)
{
    const scanner_t *scanners;
    const size_t count = scan_available(&scanners);
    scan_t *scan = allocate(sizeof *scan);
    const char *broken = NULL;
    text.size = MIN_OF(text.size, (size_t)SCAN_WINDOW);
    for (size_t i = 0; i < count && broken == NULL; i++) {
        memset(scan->marks, 0xff, text.size * sizeof *scan->marks);
        scanners[i].scan(text, dialect, scan);
        broken = compare_marks(text, dialect, scan);
    }
    free(scan);
    return broken;
}

static const char *compare_batch(naive_t *naive, size_t start, const batch_t *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        const record_t *record = &batch->records[i];
        uint64_t hash;
        if (!read_record(naive, &hash) || fault_of(naive) != SPLIT_OK) {
            return "a record is invented, or a fault is missed";
        }
        if (start + record->offset != naive->begin || record->size != naive->at - naive->begin ||
            (batch->unterminated && i + 1 == batch->count) != (naive->end == naive->at)) {
            return "a record has the wrong bytes";
        }
        if (record->hash != hash) {
            return "a key has the wrong hash";
        }
    }
    return batch->unterminated && batch->count == 0 ? "a line end is asked for no record" : NULL;
}

static const char *compare_ending(naive_t *naive, split_fault_t fault, uint64_t lines)
{
    uint64_t hash;
    const bool more = read_record(naive, &hash);
    if (more != (fault != SPLIT_OK) || (more && fault != fault_of(naive))) {
        return "a record is lost, or a fault is wrong";
    }
    const size_t place = fault == SPLIT_OPEN_QUOTE ? naive->last_field : naive->begin;
    return lines == csv_count_lines(faro_text_slice(naive->text, 0, place)) ? NULL
                                                                            : "a line is wrong";
}

const char *check_split(const format_t *format, faro_text_t text, size_t seam)
{
    const scanner_t *scanners;
    const size_t count = scan_available(&scanners);
    const splitter_t splitter = {*format, .scan = scanners[seam % count].scan};
    naive_t naive = {.format = format, .text = text};
    batch_t *batch = allocate(sizeof *batch);
    split_fault_t fault = SPLIT_OK;
    const char *broken = NULL;
    uint64_t lines = 0;
    bool last = false;
    for (size_t at = 0; at < text.size && fault == SPLIT_OK && broken == NULL;) {
        last |= at >= seam;
        fault = records_split(&splitter, faro_text_slice(text, at, last ? text.size : seam), last,
                              batch);
        lines += batch->lines;
        broken = compare_batch(&naive, at, batch);
        if (batch->consumed == 0 && fault == SPLIT_OK && last) {
            broken = "the splitter is stuck";
        }
        if (fault != SPLIT_OK &&
            fault_describe(format, fault, faro_text_from(text, at)) == FARO_OK) {
            broken = "a fault has no message";
        }
        last |= batch->consumed == 0;
        at += batch->consumed;
    }
    free(batch);
    return broken != NULL ? broken : compare_ending(&naive, fault, lines);
}

const char *check_guess(faro_text_t text, csv_dialect_t dialect, size_t offset)
{
    const size_t start = offset + csv_line_end(faro_text_from(text, offset)) + 1;
    const size_t guess =
        start <= text.size ? csv_guess_record_start(dialect, faro_text_from(text, start)) : 0;
    size_t at = 0;
    while (guess > 0 && at < start + guess) {
        at += csv_record_end(&(csv_state_t){CSV_OPEN}, dialect, faro_text_from(text, at)) + 1;
    }
    return guess == 0 || (at == start + guess && at <= text.size) ? NULL
                                                                  : "a certain guess is wrong";
}

const char *check_head(const head_hints_t *hints, faro_text_t text)
{
    head_t head;
    const faro_status_t status = head_read(hints, "input", text, SAMPLE_WHOLE_FILE, &head);
    if (status != FARO_OK) {
        return status == FARO_ERR_INVALID ? NULL : "a whole file was not enough";
    }
    if (head.data_offset > text.size || head.header_offset + head.header_size > head.data_offset) {
        return "the head lies outside the text";
    }
    if (head.empty || hints->header == HEADER_ABSENT) {
        return NULL;
    }
    format_t format = {0};
    const names_t header = {{text.data + head.header_offset, head.header_size},
                            head.layout.dialect};
    if (key_from_header(hints->key, header, &format) == FARO_OK &&
        (!key_fits(hints->key, header) || format.min_fields > head.layout.columns)) {
        return "a key was found in a header that it does not fit";
    }
    return head.layout.width >= head.layout.columns ? NULL : "rows are narrower than the header";
}
