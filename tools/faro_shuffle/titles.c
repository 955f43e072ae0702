/*
 * Tells a table's header from the title lines above it.
 *
 * Taking a row for a title drops it, so that needs two signs that agree: its own shape, the key's
 * name in a later row, or names above a column of figures. The key's name alone is not enough,
 * since a mistyped name may well be some row's value. With one sign the later row is only a rival,
 * and the user has to choose.
 */
#include "titles.h"

#include "key.h"

/* How far down a header is looked for, under rows that have no title's shape. */
enum { MAX_FULL_TITLES = 16 };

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

/* Whether row `at` is more like a header than row `top` above it, which may be just as wide. */
static bool outranks(const table_t *table, size_t at, size_t top)
{
    const row_t *row = &table->rows[at];
    const row_t *title = &table->rows[top];
    if (faro_text_equal(row->text, title->text)) {
        return false;
    }
    const bool padded =
        title->fields >= row->fields && title->reach < row->reach && title->filled < row->filled;
    const bool thin = 2 * title->filled < row->filled;
    const bool too_wide =
        title->reach > table->width && table_count_rows(table, title->fields) == 1;
    /* As in "Date,2020". */
    const bool labels_a_figure = (title->words & 1) != 0 && title->figures != 0;
    return padded || table_row_heads_figures(table, at) ||
           ((thin || too_wide || labels_a_figure) && table_row_reads_as_names(table, at));
}

/* Whether row `at` has more in it than each row from `top` down to it. */
static bool is_fullest(const table_t *table, size_t top, size_t at)
{
    while (top < at && table->rows[top].filled < table->rows[at].filled) {
        top++;
    }
    return top == at;
}

/* A row that fits the key and outranks `top`, or 0. Lest an odd record be taken for one, few are
 * tried: the next that is as full as `top`, the first such after a blank row, and fuller names. */
static size_t find_rival(const table_t *table, const char *key, size_t top)
{
    bool is_next = true;
    for (size_t at = top + 1; at < table->num_rows && at - top <= MAX_FULL_TITLES; at++) {
        const row_t *row = &table->rows[at];
        if (row->filled < MIN_OF(table->rows[top].filled, table->width)) {
            continue;
        }
        const bool apart = row->after_gap || table->rows[at - 1].filled == 0;
        const bool fuller = is_fullest(table, top, at) && table_row_reads_as_names(table, at);
        if ((is_next || apart || fuller) && outranks(table, at, top) &&
            key_fits(key, row->text, table->delimiter)) {
            return at;
        }
        if (apart) {
            break;
        }
        is_next = false;
    }
    return 0;
}

/* `rival` is one that the caller has found, or 0. */
static header_choice_t weigh(const table_t *table, const char *key, size_t top, size_t rival)
{
    rival = rival != 0 ? rival : find_rival(table, key, top);
    const bool fits_key = key_fits(key, table->rows[MAX_OF(top, rival)].text, table->delimiter);
    if (rival != 0 && is_fullest(table, top, rival) && table_row_heads_figures(table, rival)) {
        return (header_choice_t){.row = rival, .fits_key = fits_key};
    }
    return (header_choice_t){.row = top, .fits_key = fits_key, .rival = rival};
}

/* A title such as "Region,North" can fit the key as well as the fuller header below it. */
static header_choice_t choose_fit(const table_t *table, const char *key, size_t fit)
{
    const size_t next = find_fit(table, key, fit + 1, table->num_rows);
    return weigh(table, key, fit,
                 next < table->num_rows && is_fullest(table, fit, next) ? next : 0);
}

/* Whether the rows from `first` on are titles of row `fit`, which has the key's names. */
static bool are_titles_of(const table_t *table, const char *key, size_t first, size_t fit)
{
    size_t at = first;
    while (at < fit && (table->rows[at].fields < table->rows[fit].fields || is_title(table, at))) {
        at++;
    }
    return at == fit || find_rival(table, key, at) == fit ||
           (fit - at <= MAX_FULL_TITLES && table_row_heads_figures(table, fit));
}

static header_choice_t choose_by_name(const table_t *table, const char *key, size_t first)
{
    const size_t fit = find_fit(table, key, first, table->num_rows);
    const bool found = fit < table->num_rows;
    if (found && are_titles_of(table, key, first, fit)) {
        return choose_fit(table, key, fit);
    }
    const size_t title = find_fit(table, key, 0, first);
    if (title < first) {
        return choose_fit(table, key, title);
    }
    return (header_choice_t){.row = first, .rival = found ? fit : 0};
}

/* Narrow rows above a regular table are either titles, or a header that leaves columns unnamed. */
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
    return weigh(table, key, first, in_doubt ? wide : 0);
}

header_choice_t titles_choose_header(const table_t *table, const char *key)
{
    const size_t first = skip_titles(table);
    return key_has_names(key) ? choose_by_name(table, key, first)
                              : choose_by_shape(table, key, first);
}
