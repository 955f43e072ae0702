/*
 * Finds which delimiter makes a table of a file's first rows.
 *
 * The delimiter is one that the header has. The rows below only tell whether a line heads a table
 * at all, and by majority, so that a fault in one of them does not change the choice.
 */
#include "delimiter.h"

#include "key.h"

/* In the order that settles a tie for one column. */
static const struct {
    char byte;
    const char *name;
} candidates[] = {
    {',', "commas"}, {';', "semicolons"}, {'\t', "tabs"}, {'|', "bars"}, {'\1', "control-A"}};

bool delimiter_any_in(faro_text_t line)
{
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        if (memchr(line.data, candidates[i].byte, line.size) != NULL) {
            return true;
        }
    }
    return false;
}

const char *delimiter_name(char delimiter)
{
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        if (candidates[i].byte == delimiter) {
            return candidates[i].name;
        }
    }
    return "another delimiter";
}

static void find_named_row(const table_query_t *query, faro_text_t text, table_t *table)
{
    row_t row;
    for (size_t seen = 0; seen < SAMPLE_ROWS && rows_next(table->dialect, &text, &row);) {
        if (key_fits(query->key, (names_t){row.text, table->dialect})) {
            table->named = row;
            return;
        }
        seen += query->header_is_first ? SAMPLE_ROWS : !row_is_comment(row.text);
    }
}

/* `rest` follows table->first, which has `narrow` lines of one cell above it. */
static void weigh_rows(faro_text_t rest, size_t narrow, table_t *table)
{
    size_t rows = 1;
    size_t wide = 1;
    size_t matching = !table->first.untidy;
    for (row_t row; rows < SAMPLE_ROWS && rows_next(table->dialect, &rest, &row); rows++) {
        wide += row.fields > 1;
        matching += row.fields == table->first.fields && !row.untidy;
    }
    /* A few wide rows under many narrow ones are the faults of one column, not a titled table. */
    if (2 * wide >= rows && narrow <= wide * wide) {
        table->evidence = EVIDENCE_MOST_ROWS;
    } else if (narrow == 0) {
        table->evidence = EVIDENCE_FIRST_ROW;
    }
    table->wide_rows = wide;
    table->regular = 2 * matching >= rows && !table->first.untidy;
}

static table_t read_with(const table_query_t *query, faro_text_t text, char delimiter)
{
    table_t table = {.dialect = query->dialect};
    table.dialect.delimiter = delimiter;
    table.dialect.spaced &= delimiter != ' ';
    if (query->key != NULL) {
        find_named_row(query, text, &table);
    }
    faro_text_t rest =
        rows_after_comments(table.named.text.data != NULL ? rows_from(text, &table.named) : text);
    for (size_t narrow = 0; narrow < SAMPLE_ROWS && rows_next(table.dialect, &rest, &table.first);
         narrow++) {
        if (table.first.fields > 1 && !(row_is_comment(table.first.text) && rest.size > 0)) {
            weigh_rows(rest, narrow, &table);
            break;
        }
    }
    if (table.evidence == EVIDENCE_NONE) {
        table.first = (row_t){.text = faro_text_slice(text, 0, 0), .fields = 1};
        table.regular = false;
    }
    return table;
}

/* Positive if `a` is the better reading, and 0 for a tie. */
static int compare(const table_t *a, const table_t *b)
{
    const bool a_named = a->named.text.data != NULL;
    if (a_named != (b->named.text.data != NULL)) {
        return a_named ? 1 : -1;
    }
    if (a->evidence != b->evidence) {
        return a->evidence > b->evidence ? 1 : -1;
    }
    if (a_named && a->named.text.data != b->named.text.data) {
        return a->named.text.data < b->named.text.data ? 1 : -1;
    }
    if (a->first.text.data != b->first.text.data) {
        return a->first.text.data < b->first.text.data ? 1 : -1;
    }
    return (int)a->regular - (int)b->regular;
}

faro_status_t delimiter_find_table(const table_query_t *query, faro_text_t text, table_t *table)
{
    if (query->dialect.delimiter != '\0') {
        *table = read_with(query, text, query->dialect.delimiter);
        return FARO_OK;
    }
    table_t best = {0};
    char rival = '\0';
    bool tie_is_settled = false;
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        const char byte = candidates[i].byte;
        if (byte == query->dialect.quote || byte == query->dialect.escape ||
            (best.dialect.delimiter != '\0' && byte != query->likely_delimiter &&
             memchr(text.data, byte, text.size) == NULL)) {
            continue;
        }
        const table_t other = read_with(query, text, byte);
        const int order = best.dialect.delimiter == '\0' ? 1 : compare(&other, &best);
        /* Values often have commas and semicolons, but seldom tabs or control-A. */
        const bool is_likely = byte == query->likely_delimiter;
        const bool settles = is_likely || byte < ' ';
        const bool is_tie = order == 0 && other.evidence != EVIDENCE_NONE;
        if (order > 0 || (order == 0 && is_likely) || (is_tie && settles && !tie_is_settled)) {
            best = other;
            rival = '\0';
            tie_is_settled = settles;
        } else if (is_tie && !tie_is_settled) {
            rival = byte;
        }
    }
    /* A key that no row has is the more useful thing to report. */
    if (rival != '\0' && (query->key == NULL || best.named.text.data != NULL)) {
        return faro_fail(FARO_ERR_INVALID,
                         "the fields could be separated by %s or by %s; say which with -d",
                         delimiter_name(best.dialect.delimiter), delimiter_name(rival));
    }
    *table = best;
    return FARO_OK;
}
