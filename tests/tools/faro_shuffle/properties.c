/* What must hold of the parsers on any input. */
#include "properties.h"

#include "tools/faro_shuffle/csv.h"
#include "tools/faro_shuffle/key.h"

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

/* Appends the field's value at `out`, and returns where that ends. */
static char *read_field(naive_t *naive, char *out)
{
    const bool csv = naive->format->kind == FORMAT_CSV;
    naive->last_field = naive->at;
    naive->unclosed = csv && take(naive, '"');
    while (naive->unclosed && naive->at < naive->text.size) {
        if (take(naive, '"') && !next_is(naive, '"')) {
            naive->unclosed = false;
        } else {
            *out++ = naive->text.data[naive->at++];
        }
    }
    while (naive->at < naive->text.size && !next_is(naive, '\r') && !next_is(naive, '\n') &&
           !(csv && next_is(naive, naive->format->delimiter))) {
        *out++ = naive->text.data[naive->at++];
    }
    return out;
}

/* Reads the next record that is not empty, and hashes its key. False at the end. */
static bool read_row(naive_t *naive, uint64_t *hash)
{
    while (take(naive, '\r') || take(naive, '\n')) {
    }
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
            end = naive->fields++ == format->key[k].at ? value_end : end;
        } while (format->kind == FORMAT_CSV && take(naive, format->delimiter));
        *end++ = '\x1f';
    }
    *hash = XXH3_64bits(key, (size_t)(end - key) - 1);
    free(key);
    naive->end = naive->at;
    take(naive, '\r');
    take(naive, '\n');
    return true;
}

static split_fault_t fault_of(const naive_t *naive)
{
    if (naive->end - naive->begin > naive->format->record_size) {
        return SPLIT_TOO_LONG;
    }
    if (naive->unclosed) {
        return SPLIT_OPEN_QUOTE;
    }
    return naive->fields < naive->format->min_fields ? SPLIT_SHORT_ROW : SPLIT_OK;
}

/* The same, but it passes over lines of spaces that have no key. */
static bool read_record(naive_t *naive, uint64_t *hash)
{
    while (read_row(naive, hash)) {
        size_t spaces = 0;
        for (size_t at = naive->begin; at < naive->end; at++) {
            spaces += naive->text.data[at] == ' ' || naive->text.data[at] == '\t';
        }
        if (fault_of(naive) != SPLIT_SHORT_ROW || naive->fields > 1 ||
            spaces < naive->end - naive->begin) {
            return true;
        }
    }
    return false;
}

static const char *compare_marks(faro_text_t text, char delimiter, const scan_t *scan)
{
    csv_state_t state = CSV_OPEN;
    size_t marks = 0;
    size_t ends = 0;
    for (size_t at = 0;
         (at += csv_field_end(&state, delimiter, faro_text_from(text, at))) < text.size;
         at = csv_past_line_end(text, at), marks++) {
        if (scan->marks[marks] != at) {
            return "a mark is misplaced";
        }
        if (text.data[at] != delimiter && (ends == scan->num_ends || scan->ends[ends++] != marks)) {
            return "a record's end is missing";
        }
    }
    if (scan->untidy != (csv_find_untidy(delimiter, text) < text.size)) {
        return "text after a closing quote is missed or invented";
    }
    return ends == scan->num_ends && scan->lines == csv_count_lines(text) ? NULL
                                                                          : "a count is wrong";
}

const char *check_scanners(faro_text_t text, char delimiter)
{
    const scanner_t *scanners;
    const size_t count = scan_available(&scanners);
    scan_t *scan = allocate(sizeof *scan);
    const char *broken = NULL;
    text.size = MIN_OF(text.size, (size_t)SCAN_WINDOW);
    for (size_t i = 0; i < count && broken == NULL; i++) {
        memset(scan->marks, 0xff, text.size * sizeof *scan->marks);
        scanners[i].scan(text, delimiter, scan);
        broken = compare_marks(text, delimiter, scan);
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
            batch->unterminated != (naive->end == naive->at)) {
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
    naive_t naive = {.format = format, .text = text};
    batch_t *batch = allocate(sizeof *batch);
    split_fault_t fault = SPLIT_OK;
    const char *broken = NULL;
    uint64_t lines = 0;
    bool last = false;
    for (size_t at = 0; at < text.size && fault == SPLIT_OK && broken == NULL;) {
        last |= at >= seam;
        fault = records_split(format, scanners[seam % count].scan,
                              faro_text_slice(text, at, last ? text.size : seam), last, batch);
        lines += batch->lines;
        broken = compare_batch(&naive, at, batch);
        if (batch->consumed == 0 && fault == SPLIT_OK && last) {
            broken = "the splitter is stuck";
        }
        last |= batch->consumed == 0;
        at += batch->consumed;
    }
    free(batch);
    return broken != NULL ? broken : compare_ending(&naive, fault, lines);
}

const char *check_guess(faro_text_t text, char delimiter, size_t offset)
{
    const size_t start = offset + csv_line_end(faro_text_from(text, offset)) + 1;
    const size_t guess =
        start <= text.size ? csv_guess_record_start(delimiter, faro_text_from(text, start)) : 0;
    size_t at = 0;
    while (guess > 0 && at < start + guess) {
        at += csv_record_end(&(csv_state_t){CSV_OPEN}, delimiter, faro_text_from(text, at)) + 1;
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
    format_t format = {.delimiter = head.delimiter};
    const faro_text_t header = {text.data + head.header_offset, head.header_size};
    if (key_from_header(hints->key, header, &format) == FARO_OK &&
        !key_fits(hints->key, header, head.delimiter)) {
        return "a key was found in a header that it does not fit";
    }
    return NULL;
}
