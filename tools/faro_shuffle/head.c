/* Works out a file's delimiter, header and line end from its first bytes. */
#include "head.h"

#include "csv.h"
#include "key.h"
#include "titles.h"

#include <inttypes.h>
#include <strings.h>

/* A sample should have this many rows, unless they are very long. */
enum { ENOUGH_ROWS = 16, ENOUGH_BYTES = 1 << 20 };

/* The file as one delimiter has it. */
typedef struct reading {
    table_t table;
    header_choice_t header;
    /* The higher, the likelier. */
    size_t score;
    bool has_columns;
} reading_t;

typedef struct sample {
    const char *name;
    faro_text_t text;
    sample_extent_t extent;
} sample_t;

const char *head_delimiter_name(char delimiter)
{
    switch (delimiter) {
    case ',':
        return "commas";
    case ';':
        return "semicolons";
    case '\t':
        return "tabs";
    case '|':
        return "bars";
    default:
        return "another delimiter";
    }
}

static size_t offset_of(const sample_t *sample, faro_text_t part)
{
    return (size_t)(part.data - sample->text.data);
}

static uint64_t line_of(const sample_t *sample, faro_text_t part)
{
    return 1 + csv_count_lines(faro_text_slice(sample->text, 0, offset_of(sample, part)));
}

static faro_text_t after_line(faro_text_t text)
{
    const size_t end = csv_line_end(text);
    return faro_text_from(text, end < text.size ? csv_past_line_end(text, end) : end);
}

/* A spreadsheet's first line may be sep=; or "sep=;". Gives that delimiter, or 0. */
static char read_sep_line(faro_text_t text)
{
    faro_text_t line = faro_text_slice(text, 0, csv_line_end(text));
    if (line.size == 7 && line.data[0] == '"' && line.data[6] == '"') {
        line = faro_text_slice(line, 1, 6);
    }
    if (line.size == 5 && strncasecmp(line.data, "sep=", 4) == 0 && line.data[4] != '"') {
        return line.data[4];
    }
    return '\0';
}

/* Drops byte-order marks, and then the lines that the user has counted or a sep= line. */
static faro_text_t skip_preamble(const head_hints_t *hints, faro_text_t text, head_t *head)
{
    const faro_text_t mark = FARO_TEXT_LITERAL(CSV_BYTE_ORDER_MARK);
    while (faro_text_starts_with(text, mark)) {
        text = faro_text_from(text, mark.size);
    }
    const char announced = read_sep_line(text);
    const bool detect = hints->skip == HEAD_DETECT_TITLES;
    if (hints->kind == FORMAT_CSV && announced != '\0' && hints->skip > 0) {
        if (head->delimiter == '\0') {
            head->delimiter = announced;
        }
        head->sep_line = detect;
        text = detect ? after_line(text) : text;
    }
    for (uint64_t i = 0; !detect && i < hints->skip && text.size > 0; i++) {
        text = after_line(text);
    }
    while (text.size > 0 && csv_is_line_end(text.data[0])) {
        text = faro_text_from(text, 1);
    }
    return text;
}

/* Fitting the key counts most, then having columns at all, then how many rows agree. */
static void read_with(const head_hints_t *hints, faro_text_t text, bool last, char delimiter,
                      reading_t *reading)
{
    table_t *table = &reading->table;
    table_read(text, last, delimiter, table);
    reading->header = (header_choice_t){0};
    size_t width = table->width;
    if (hints->has_header && table->num_rows > 0) {
        reading->header = hints->skip == HEAD_DETECT_TITLES
                              ? titles_choose_header(table, hints->key)
                              : (header_choice_t){.fits_key = key_fits(
                                                      hints->key, table->rows[0].text, delimiter)};
        width = table->rows[MAX_OF(reading->header.row, reading->header.rival)].fields;
    }
    reading->has_columns = width > 1;
    reading->score = (reading->header.fits_key ? 2 * (TABLE_MAX_ROWS + 1) : 0) +
                     (reading->has_columns ? 1 + table_count_rows(table, width) : 0);
}

static faro_status_t detect_delimiter(const head_hints_t *hints, const sample_t *sample,
                                      faro_text_t text, reading_t *best)
{
    const bool last = sample->extent == SAMPLE_WHOLE_FILE;
    char first = hints->likely_delimiter;
    char tied = '\0';
    if (first == '\0') {
        first = ',';
    }
    read_with(hints, text, last, first, best);
    for (const char *delimiter = ",;\t|"; *delimiter != '\0'; delimiter++) {
        if (*delimiter == first || memchr(text.data, *delimiter, text.size) == NULL) {
            continue;
        }
        reading_t other;
        read_with(hints, text, last, *delimiter, &other);
        if (other.score > best->score) {
            *best = other;
            tied = '\0';
        } else if (other.score == best->score && other.has_columns) {
            tied = *delimiter;
        }
    }
    const bool usable = best->header.fits_key || !hints->has_header;
    if (tied != '\0' && usable && best->table.delimiter != hints->likely_delimiter) {
        return faro_fail(FARO_ERR_INVALID,
                         "%s:%" PRIu64 ": the fields could be separated by %s or by %s; say which "
                         "with -d",
                         sample->name, line_of(sample, text),
                         head_delimiter_name(best->table.delimiter), head_delimiter_name(tied));
    }
    return FARO_OK;
}

/* Notes the line end at `at`, where there is one, and returns the offset past it. */
static size_t take_line_end(faro_text_t text, size_t at, head_t *head)
{
    if (at == text.size) {
        return at;
    }
    const size_t next = csv_past_line_end(text, at);
    memcpy(head->line_end, text.data + at, next - at);
    return next;
}

static faro_status_t take_header(const sample_t *sample, faro_text_t text, const reading_t *reading,
                                 head_t *head)
{
    const table_t *table = &reading->table;
    const header_choice_t *choice = &reading->header;
    if (table->num_rows == 0) {
        return faro_fail(FARO_ERR_INVALID, "%s:%" PRIu64 ": %s", sample->name,
                         line_of(sample, text),
                         sample->extent == SAMPLE_WHOLE_FILE
                             ? "unclosed quote in the header"
                             : "the header is longer than the limit that --max-record sets");
    }
    const faro_text_t header = table->rows[choice->row].text;
    head->header_line = line_of(sample, header);
    if (choice->rival != 0) {
        head->likelier_line = line_of(sample, table->rows[choice->rival].text);
    }
    if (choice->rival != 0 && choice->fits_key) {
        return faro_fail(
            FARO_ERR_INVALID,
            "%s:%" PRIu64 ": this line may be a title, with the header on line %" PRIu64
            "; give --skip %" PRIu64 " if so, or --skip %" PRIu64 " if it is the header",
            sample->name, head->header_line, head->likelier_line, head->likelier_line - 1,
            head->header_line - 1);
    }
    head->title_lines = head->header_line - line_of(sample, text);
    head->outgrown = table_outgrows(table, choice->row);
    head->header_offset = offset_of(sample, header);
    head->header_size = header.size;
    head->data_offset = take_line_end(sample->text, head->header_offset + header.size, head);
    return FARO_OK;
}

static faro_status_t read_csv(const head_hints_t *hints, const sample_t *sample, faro_text_t text,
                              head_t *head)
{
    reading_t reading;
    faro_status_t status = FARO_OK;
    if (head->delimiter != '\0') {
        read_with(hints, text, sample->extent == SAMPLE_WHOLE_FILE, head->delimiter, &reading);
    } else {
        status = detect_delimiter(hints, sample, text, &reading);
    }
    const size_t rows = reading.table.num_rows;
    if (sample->extent == SAMPLE_PARTIAL &&
        (rows == 0 || (rows < ENOUGH_ROWS && text.size < ENOUGH_BYTES))) {
        return FARO_ERR_AGAIN;
    }
    if (status != FARO_OK) {
        return status;
    }
    head->delimiter = reading.table.delimiter;
    if (hints->has_header) {
        return take_header(sample, text, &reading, head);
    }
    if (rows > 0) {
        take_line_end(text, reading.table.rows[0].text.size, head);
    }
    return FARO_OK;
}

static faro_status_t read_text(const head_hints_t *hints, const sample_t *sample, head_t *head)
{
    const faro_text_t text = skip_preamble(hints, sample->text, head);
    const size_t first_end = csv_line_end(text);
    head->data_offset = offset_of(sample, text);
    if (first_end + 1 >= text.size && sample->extent == SAMPLE_PARTIAL) {
        return FARO_ERR_AGAIN;
    }
    if (text.size == 0 && sample->extent == SAMPLE_LARGEST) {
        return faro_fail(FARO_ERR_INVALID,
                         "%s: no record starts within the limit that --max-record sets",
                         sample->name);
    }
    head->empty = text.size == 0;
    if (hints->kind == FORMAT_CSV && !head->empty) {
        return read_csv(hints, sample, text, head);
    }
    take_line_end(text, first_end, head);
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
    head_t found = {.delimiter = hints->delimiter, .empty = sample.size == 0};
    if (hints->kind != FORMAT_FIXED) {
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
