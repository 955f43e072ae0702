/* Works out a file's layout, header and line end from its first bytes. */
#include "head.h"

#include "faults.h"
#include "header.h"
#include "key.h"

#include <inttypes.h>

/* A sample should have this many lines below its comments, unless they are very long. */
enum { ENOUGH_LINES = 16, ENOUGH_BYTES = 1 << 20 };

typedef struct sample {
    const char *name;
    faro_text_t text;
    sample_extent_t extent;
} sample_t;

static size_t offset_of(const sample_t *sample, faro_text_t part)
{
    return (size_t)(part.data - sample->text.data);
}

static uint64_t line_of(const sample_t *sample, faro_text_t part)
{
    return 1 + csv_count_lines(faro_text_slice(sample->text, 0, offset_of(sample, part)));
}

static faro_status_t fail_at(const sample_t *sample, faro_text_t part, faro_status_t status)
{
    return faro_fail_while(status, "%s:%" PRIu64, sample->name, line_of(sample, part));
}

static faro_text_t after_line(faro_text_t text)
{
    return faro_text_from(text, csv_past_line_end(text, csv_line_end(text)));
}

/* Empty files that were joined on at the top leave their marks and line ends there. */
static faro_text_t skip_marks(faro_text_t text, bool and_line_ends)
{
    for (;;) {
        if (csv_starts_with_mark(text)) {
            text = faro_text_from(text, strlen(CSV_BYTE_ORDER_MARK));
        } else if (and_line_ends && text.size > 0 && csv_is_line_end(text.data[0])) {
            text = faro_text_from(text, 1);
        } else {
            return text;
        }
    }
}

/* Drops byte-order marks, and then the lines that the user has counted or a sep= line. */
static faro_text_t skip_preamble(const head_hints_t *hints, faro_text_t text, head_t *head)
{
    csv_dialect_t *dialect = &head->layout.dialect;
    text = skip_marks(text, false);
    const char announced = csv_read_sep_line(text);
    const bool detect = hints->skip == HEAD_DETECT_TITLES;
    if (hints->format.kind == FORMAT_CSV && announced != '\0' && announced != dialect->quote &&
        announced != dialect->escape && hints->skip > 0) {
        if (dialect->delimiter == '\0') {
            dialect->delimiter = announced;
        }
        head->sep_line = detect;
        text = detect ? after_line(text) : text;
    }
    for (uint64_t i = 0; !detect && i < hints->skip && text.size > 0; i++) {
        text = after_line(text);
    }
    return skip_marks(text, true);
}

/* A sample may end within a line, or between a CR and its LF. */
static faro_text_t whole_lines(const sample_t *sample, faro_text_t text)
{
    if (sample->extent == SAMPLE_WHOLE_FILE || text.size == 0) {
        return text;
    }
    text.size -= text.data[text.size - 1] == '\r';
    while (text.size > 0 && !csv_is_line_end(text.data[text.size - 1])) {
        text.size--;
    }
    return text;
}

/* Records the line end at `at`, where there is one, and returns the offset past it. */
static size_t take_line_end(faro_text_t text, size_t at, head_t *head)
{
    const size_t next = csv_past_line_end(text, at);
    memcpy(head->line_end, text.data + at, next - at);
    return next;
}

/* Rows may all end in empty fields that the header lacks. The first two tell how many. */
static faro_status_t measure_rows(const sample_t *sample, faro_text_t rest, layout_t *layout)
{
    row_t first;
    row_t second;
    layout->width = layout->columns;
    const bool has_row = rows_next(layout->dialect, &rest, &first);
    if (!has_row || first.unclosed) {
        return sample->extent == SAMPLE_PARTIAL ? FARO_ERR_AGAIN : FARO_OK;
    }
    if (first.fields > layout->columns && (!rows_next(layout->dialect, &rest, &second) ||
                                           second.unclosed || second.fields != layout->columns)) {
        const cells_t cells = names_classify((names_t){first.text, layout->dialect});
        layout->width = cells.last_filled < layout->columns ? first.fields : layout->columns;
    }
    return FARO_OK;
}

static split_fault_t fault_of_header(const sample_t *sample, const format_t *format,
                                     const row_t *header)
{
    if (header->unclosed) {
        return sample->extent == SAMPLE_WHOLE_FILE ? SPLIT_OPEN_QUOTE : SPLIT_TOO_LONG;
    }
    if (format_doubts_quotes(format) &&
        csv_swallows_rows('\t', header->text, header->fields, header->fields)) {
        return SPLIT_SWALLOWED_ROWS;
    }
    return header->untidy && !format->ragged ? SPLIT_UNTIDY : SPLIT_OK;
}

static faro_status_t take_header(const head_hints_t *hints, const sample_t *sample,
                                 const table_t *table, faro_text_t text, head_t *head)
{
    faro_text_t from_header;
    const faro_status_t status = header_find(hints, table, text, &from_header);
    format_t format = hints->format;
    layout_t *layout = &format.layout;
    layout->dialect = table->dialect;
    layout->dialect.spaced &= row_at(table->dialect, from_header).spaced;
    const row_t header = row_at(layout->dialect, from_header);
    if (header.unclosed && sample->extent == SAMPLE_PARTIAL) {
        return FARO_ERR_AGAIN;
    }
    const split_fault_t fault = fault_of_header(sample, &format, &header);
    if (fault != SPLIT_OK || status != FARO_OK) {
        return fail_at(sample, from_header,
                       fault != SPLIT_OK ? fault_describe(&format, fault, from_header) : status);
    }
    head->header_line = line_of(sample, from_header);
    head->title_lines = head->header_line - line_of(sample, text);
    head->header_offset = offset_of(sample, from_header);
    head->header_size = header.text.size;
    const size_t size = take_line_end(from_header, header.text.size, head);
    head->data_offset = head->header_offset + size;
    head->layout = (layout_t){layout->dialect, .columns = header.fields};
    return measure_rows(sample, faro_text_from(from_header, size), &head->layout);
}

/* With no header to go by, the file is spaced only if all its first rows are. */
static faro_status_t take_first_row(const sample_t *sample, const table_t *table, faro_text_t text,
                                    head_t *head)
{
    csv_dialect_t dialect = table->dialect;
    faro_text_t rest = rows_from(text, &table->first);
    row_t row;
    for (size_t seen = 0; seen < SAMPLE_ROWS && rows_next(table->dialect, &rest, &row); seen++) {
        dialect.spaced &= row.spaced || (seen > 0 && row.fields != table->first.fields);
    }
    const row_t first = row_at(dialect, rows_from(text, &table->first));
    if (first.unclosed && sample->extent == SAMPLE_PARTIAL) {
        return FARO_ERR_AGAIN;
    }
    head->layout = (layout_t){dialect, first.fields, first.fields};
    take_line_end(rows_from(text, &first), first.text.size, head);
    return FARO_OK;
}

static faro_status_t read_csv(const head_hints_t *hints, const sample_t *sample, faro_text_t text,
                              head_t *head)
{
    const faro_text_t body = rows_after_comments(text);
    if (sample->extent == SAMPLE_PARTIAL &&
        (row_is_comment(body) ||
         (body.size < ENOUGH_BYTES && csv_count_lines(body) < ENOUGH_LINES))) {
        return FARO_ERR_AGAIN;
    }
    if (sample->extent == SAMPLE_LARGEST && row_is_comment(body) &&
        hints->skip == HEAD_DETECT_TITLES) {
        return faro_fail(FARO_ERR_INVALID,
                         "%s: only # lines lie within the limit that --max-record sets; raise it, "
                         "or give --skip 0 if they are rows",
                         sample->name);
    }
    const bool has_header = hints->header != HEADER_ABSENT;
    const table_query_t query = {head->layout.dialect, hints->likely_delimiter,
                                 has_header && key_has_names(hints->key) ? hints->key : NULL,
                                 hints->skip != HEAD_DETECT_TITLES};
    table_t table;
    const faro_status_t status = delimiter_find_table(&query, text, &table);
    if (status != FARO_OK) {
        return fail_at(sample, body, status);
    }
    return has_header ? take_header(hints, sample, &table, text, head)
                      : take_first_row(sample, &table, text, head);
}

static faro_status_t read_text(const head_hints_t *hints, const sample_t *sample, head_t *head)
{
    const faro_text_t text = whole_lines(sample, skip_preamble(hints, sample->text, head));
    head->data_offset = offset_of(sample, text);
    if (text.size == 0 && sample->extent == SAMPLE_PARTIAL) {
        return FARO_ERR_AGAIN;
    }
    if (text.size == 0 && sample->extent == SAMPLE_LARGEST) {
        return faro_fail(FARO_ERR_INVALID,
                         "%s:%" PRIu64 ": no record ends within the limit that --max-record sets",
                         sample->name, line_of(sample, text));
    }
    head->empty = text.size == 0;
    if (hints->format.kind == FORMAT_CSV && !head->empty) {
        return read_csv(hints, sample, text, head);
    }
    take_line_end(text, csv_line_end(text), head);
    return FARO_OK;
}

/* For a header or a lone record that has no line end: that of the lines above it, or else LF. */
static void borrow_line_end(faro_text_t sample, head_t *head)
{
    const faro_text_t above =
        faro_text_slice(sample, 0, (size_t)head->data_offset - head->header_size);
    head->line_end[0] = '\n';
    take_line_end(above, csv_line_end(above), head);
}

faro_status_t head_read(const head_hints_t *hints, const char *name, faro_text_t sample,
                        sample_extent_t extent, head_t *head)
{
    head_t found = {.layout = hints->format.layout, .empty = sample.size == 0};
    if (hints->format.kind != FORMAT_FIXED) {
        const faro_status_t status = read_text(hints, &(sample_t){name, sample, extent}, &found);
        if (status != FARO_OK) {
            return status;
        }
        if (found.line_end[0] == '\0') {
            borrow_line_end(sample, &found);
        }
        found.data_lines = csv_count_lines(faro_text_slice(sample, 0, found.data_offset));
    }
    *head = found;
    return FARO_OK;
}
