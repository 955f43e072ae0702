/*
 * Tells a table's header from the lines above it.
 *
 * With a key by name, the header is the first row that has it. With a key by number, it is the
 * first row that can be one. Where another reading is as likely, the user has to choose.
 */
#include "header.h"

#include "key.h"

/* So many full rows above a row that has the key's names are records, not titles. */
enum { TOO_MANY_FULL_TITLES = 4 };

typedef struct search {
    const head_hints_t *hints;
    const table_t *table;
    faro_text_t text;
    row_t header;
} search_t;

static names_t names_of(const search_t *search, const row_t *row)
{
    return (names_t){row->text, search->table->dialect};
}

static cells_t cells_of(const search_t *search, const row_t *row)
{
    return names_classify(names_of(search, row));
}

static faro_text_t below_header(const search_t *search)
{
    const faro_text_t rest = rows_from(search->text, &search->header);
    return faro_text_from(rest, csv_past_line_end(rest, search->header.text.size));
}

/* The next row with two cells or more, if it is all words and so could be a header too. */
static bool find_rival(const search_t *search, row_t *rival)
{
    faro_text_t rest = below_header(search);
    for (size_t seen = 0; seen < SAMPLE_ROWS && rows_next(search->table->dialect, &rest, rival);
         seen++) {
        const cells_t cells = cells_of(search, rival);
        if (cells.filled > 1 && !row_is_comment(rival->text)) {
            return !cells.has_figure && !cells.has_placeholder;
        }
    }
    return false;
}

/* The first column of the key, from 0, or SIZE_MAX, with the reason as the thread's message. */
static size_t key_column(const search_t *search, const row_t *row)
{
    format_t format;
    return key_from_header(search->hints->key, names_of(search, row), &format) == FARO_OK
               ? format.key[0].at
               : SIZE_MAX;
}

static faro_status_t refuse_possible_title(void)
{
    return faro_fail(FARO_ERR_INVALID, "this line may be the header, or a title above it; say how "
                                       "many lines precede the header with --skip LINES");
}

/* A key that is mistyped, or missing from a damaged header, may well be some row's value. */
static faro_status_t refuse_record(search_t *search)
{
    const cells_t cells = cells_of(search, &search->header);
    faro_text_t above =
        faro_text_slice(search->text, 0, (size_t)(search->header.text.data - search->text.data));
    size_t full_rows = 0;
    row_t first_full = search->header;
    for (row_t row; rows_next(search->table->dialect, &above, &row);) {
        if (!row_is_comment(row.text) && row.fields == search->header.fields &&
            cells_of(search, &row).filled >= cells.filled && full_rows++ == 0) {
            first_full = row;
        }
    }
    if (full_rows < (cells.has_figure ? 1 : TOO_MANY_FULL_TITLES) ||
        key_column(search, &first_full) != SIZE_MAX) {
        return FARO_OK;
    }
    search->header = first_full;
    return faro_fail(FARO_ERR_INVALID,
                     "%s (a later row has the key's name; if that is the header, say how many "
                     "lines precede it with --skip LINES)",
                     faro_error_message());
}

static faro_status_t find_by_name(search_t *search)
{
    search->header = search->table->named;
    row_t rival;
    if (search->table->evidence == EVIDENCE_MOST_ROWS && find_rival(search, &rival) &&
        key_fits(search->hints->key, names_of(search, &rival))) {
        /* A title or a comment may name the key too. */
        if (row_is_comment(search->header.text) || cells_of(search, &search->header).filled == 1) {
            search->header = rival;
        } else if (key_column(search, &rival) != key_column(search, &search->header)) {
            return refuse_possible_title();
        }
    }
    return refuse_record(search);
}

/* Unlike a header such as #CHROM or #,name. */
static bool reads_as_remark(faro_text_t row)
{
    return faro_text_starts_with(row, faro_text_of("# ")) ||
           faro_text_starts_with(row, faro_text_of("##"));
}

static bool cannot_be_header(const search_t *search)
{
    const table_t *table = search->table;
    const row_t *row = &search->header;
    if (row_is_comment(row->text)) {
        /* Rows may end in empty fields that their header lacks. */
        const bool may_be_narrower = row->fields > 1 && !reads_as_remark(row->text) &&
                                     cells_of(search, &table->first).last_filled < row->fields;
        return may_be_narrower ? row->fields > table->first.fields
                               : row->fields != table->first.fields;
    }
    /* A lost quote can make one cell of many lines. */
    return row->fields == 1 && table->first.fields > 1 && table->wide_rows > 1 && !row->untidy &&
           csv_line_end(row->text) == row->text.size;
}

/* A comment that happens to have the table's width, or a title that a spreadsheet has padded. */
static bool may_be_title(const search_t *search)
{
    const faro_text_t text = search->header.text;
    const cells_t cells = cells_of(search, &search->header);
    const faro_text_t below = below_header(search);
    const row_t next = row_at(search->table->dialect, below);
    const bool is_set_apart = below.size > 0 && cells_of(search, &next).filled == 0;
    if (cells.filled == 0 || (cells.filled == 1 && search->header.fields > 2 && is_set_apart)) {
        return true;
    }
    if (search->header.fields == 1) {
        return reads_as_remark(text);
    }
    /* A first column of row labels often has no name. */
    const size_t named_columns = cells.filled + !cells.first_is_filled;
    row_t rival;
    return find_rival(search, &rival) &&
           (MIN_OF(cells_of(search, &rival).filled, search->header.fields) > named_columns ||
            reads_as_remark(text) ||
            (row_is_comment(text) && search->header.fields < rival.fields));
}

static faro_status_t find_by_number(search_t *search)
{
    const head_hints_t *hints = search->hints;
    const bool detect = hints->skip == HEAD_DETECT_TITLES;
    faro_text_t rest = search->text;
    row_t row;
    rows_next(search->table->dialect, &rest, &search->header);
    while (detect && cannot_be_header(search) && rows_next(search->table->dialect, &rest, &row)) {
        /* Among ragged rows, a line's width tells nothing. */
        if (hints->format.ragged) {
            return refuse_possible_title();
        }
        search->header = row;
    }
    /* A name that no row has is reported by the caller, with the columns of this one. */
    if (hints->header == HEADER_PRESENT || key_has_names(hints->key)) {
        return FARO_OK;
    }
    if (cells_of(search, &search->header).has_figure) {
        shown_t shown;
        return faro_fail(FARO_ERR_INVALID,
                         "this row holds a number or a date, so it may not be a header: %s; give "
                         "--no-header if it is a record, --header if it is the header, or --skip "
                         "LINES if it is a title",
                         names_show(names_of(search, &search->header), &shown));
    }
    return detect && may_be_title(search) ? refuse_possible_title() : FARO_OK;
}

faro_status_t header_find(const head_hints_t *hints, const table_t *table, faro_text_t text,
                          faro_text_t *header)
{
    search_t search = {hints, table, text, .header = {.text = text}};
    const bool by_name = table->named.text.data != NULL && hints->skip == HEAD_DETECT_TITLES;
    const faro_status_t status = by_name ? find_by_name(&search) : find_by_number(&search);
    *header = rows_from(text, &search.header);
    return status;
}
