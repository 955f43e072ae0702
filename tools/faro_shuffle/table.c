/*
 * Reads the first rows of a CSV file with one delimiter, and judges which is the header.
 *
 * Taking a row for a title drops it, so that needs evidence from its shape. A key's name alone is
 * not enough: a mistyped name may well be some row's value.
 */
#include "table.h"

#include "csv.h"
#include "key.h"
#include "names.h"

static row_t describe_row(text_t text, char delimiter, bool after_gap)
{
    row_t row = {.text = text, .after_gap = after_gap};
    csv_fields_t fields = {.rest = text, .delimiter = delimiter};
    for (text_t field; csv_next_field(&fields, &field); row.fields++) {
        const bool filled = !names_is_blank(field);
        row.filled += filled;
        row.first_filled |= filled && row.fields == 0;
    }
    row.untidy = csv_find_untidy(delimiter, text) < text.size;
    return row;
}

size_t table_count_rows(const table_t *table, size_t fields)
{
    size_t count = 0;
    for (size_t i = 0; i < table->num_rows; i++) {
        count += table->rows[i].fields == fields && !table->rows[i].untidy;
    }
    return count;
}

/* The later row wins a tie, since titles come first. */
static size_t commonest_width(const table_t *table)
{
    size_t width = 1;
    size_t most = 0;
    for (size_t i = 0; i < table->num_rows; i++) {
        const size_t count = table_count_rows(table, table->rows[i].fields);
        if (count >= most) {
            most = count;
            width = table->rows[i].fields;
        }
    }
    return width;
}

void table_read(text_t sample, bool last, char delimiter, table_t *table)
{
    bool after_gap = false;
    table->delimiter = delimiter;
    table->num_rows = 0;
    while (sample.size > 0 && table->num_rows < TABLE_MAX_ROWS) {
        csv_state_t state = CSV_OPEN;
        const size_t end = csv_record_end(&state, delimiter, sample);
        if (state == CSV_QUOTED || (end + 1 >= sample.size && !last)) {
            break;
        }
        if (end > 0) {
            table->rows[table->num_rows++] =
                describe_row(text_slice(sample, 0, end), delimiter, after_gap);
        }
        after_gap = end == 0;
        sample = text_from(sample, end < sample.size ? csv_past_line_end(sample, end) : end);
    }
    table->width = commonest_width(table);
}

static bool is_sparse(const table_t *table, const row_t *row)
{
    return row->fields < table->width || (row->first_filled && row->filled * 2 <= table->width);
}

/* Whether row `at` is among sparse rows that a blank row sets apart from what follows. */
static bool stands_apart(const table_t *table, size_t at)
{
    for (; at + 1 < table->num_rows && is_sparse(table, &table->rows[at]); at++) {
        const row_t *next = &table->rows[at + 1];
        if (next->after_gap || next->filled == 0) {
            return true;
        }
    }
    return false;
}

static bool is_title(const table_t *table, size_t at)
{
    const row_t *row = &table->rows[at];
    const bool comment = row->text.data[0] == '#' && row->fields != table->width;
    /* A spreadsheet pads its title to the table's width. */
    const bool lone_cell =
        row->filled == 1 && row->first_filled && (row->fields < table->width || table->width > 2);
    return row->filled == 0 || comment || lone_cell || stands_apart(table, at);
}

/* The first row that is no title, if it has more in it than the titles have. */
static size_t skip_titles(const table_t *table)
{
    size_t most_filled = 0;
    size_t at = 0;
    for (; at < table->num_rows && is_title(table, at); at++) {
        if (table->rows[at].text.data[0] != '#' && table->rows[at].fields >= table->width) {
            most_filled = MAX_OF(most_filled, table->rows[at].filled);
        }
    }
    return at < table->num_rows && table->rows[at].filled > most_filled ? at : 0;
}

/* The first row in [begin, end) that fits the key, or `end`. */
static size_t find_fit(const table_t *table, const char *key, size_t begin, size_t end)
{
    while (begin < end && !key_fits(key, table->rows[begin].text, table->delimiter)) {
        begin++;
    }
    return begin;
}

/* A title such as "Region,North" can fit the key as well as the fuller header below it. */
static header_choice_t choose_fit(const table_t *table, const char *key, size_t fit)
{
    size_t next = find_fit(table, key, fit + 1, table->num_rows);
    for (size_t at = fit; at < next && next < table->num_rows; at++) {
        if (table->rows[at].filled >= table->rows[next].filled) {
            next = table->num_rows;
        }
    }
    return (header_choice_t){
        .row = fit, .fits_key = true, .rival = next < table->num_rows ? next : 0};
}

static header_choice_t choose_by_name(const table_t *table, const char *key, size_t first)
{
    const size_t fit = find_fit(table, key, first, table->num_rows);
    const bool found = fit < table->num_rows;
    size_t at = first;
    while (found && at < fit &&
           (table->rows[at].fields < table->rows[fit].fields || is_title(table, at))) {
        at++;
    }
    if (found && at == fit) {
        return choose_fit(table, key, fit);
    }
    const size_t title = find_fit(table, key, 0, first);
    if (title < first) {
        return choose_fit(table, key, title);
    }
    return (header_choice_t){.row = first, .rival = found ? fit : 0};
}

/* Narrow or sparse rows above a regular table are either titles, or a header that leaves columns
 * unnamed. */
static header_choice_t choose_by_shape(const table_t *table, const char *key, size_t first)
{
    size_t wide = first;
    while (wide < table->num_rows && table->rows[wide].fields < table->width) {
        wide++;
    }
    if (wide + 1 < table->num_rows && is_sparse(table, &table->rows[wide]) &&
        table->rows[wide + 1].filled == table->width) {
        wide++;
    }
    const size_t below = table->num_rows - wide;
    const bool in_doubt =
        wide > first && below > 1 && table_count_rows(table, table->width) >= below;
    const text_t widest = table->rows[in_doubt ? wide : first].text;
    return (header_choice_t){.row = first,
                             .fits_key = key_fits(key, widest, table->delimiter),
                             .rival = in_doubt ? wide : 0};
}

bool table_outgrows(const table_t *table, size_t header)
{
    const size_t names = table->rows[header].fields;
    bool filled = false;
    for (size_t at = header + 1; at < table->num_rows; at++) {
        if (table->rows[at].fields <= names) {
            return false;
        }
        filled |= table->rows[at].filled > names;
    }
    return filled;
}

header_choice_t table_choose_header(const table_t *table, const char *key)
{
    const size_t first = skip_titles(table);
    return key_has_names(key) ? choose_by_name(table, key, first)
                              : choose_by_shape(table, key, first);
}
