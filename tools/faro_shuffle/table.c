/* The first rows of a CSV file as one delimiter has them, and what their shapes show. */
#include "table.h"

#include "csv.h"
#include "names.h"

/* Fewer may be chance. */
enum { ENOUGH_FIGURES = 3 };

static row_t describe_row(faro_text_t text, char delimiter, bool after_gap)
{
    row_t row = {.text = text, .after_gap = after_gap};
    csv_fields_t fields = {.rest = text, .delimiter = delimiter};
    for (faro_text_t field; csv_next_field(&fields, &field); row.fields++) {
        const cell_kind_t kind = names_classify(field);
        const uint64_t column = row.fields < 64 ? UINT64_C(1) << row.fields : 0;
        row.words |= kind == CELL_WORD ? column : 0;
        row.figures |= kind == CELL_FIGURE ? column : 0;
        row.has_values |= kind == CELL_FIGURE || kind == CELL_PLACEHOLDER;
        if (kind != CELL_BLANK) {
            row.filled++;
            row.first_filled |= row.fields == 0;
            row.reach = row.fields + 1;
        }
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

void table_read(faro_text_t sample, bool last, char delimiter, table_t *table)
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
                describe_row(faro_text_slice(sample, 0, end), delimiter, after_gap);
        }
        after_gap = end == 0;
        sample = faro_text_from(sample, end < sample.size ? csv_past_line_end(sample, end) : end);
    }
    table->width = commonest_width(table);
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

static bool share_a_cell(const row_t *a, const row_t *b, char delimiter)
{
    csv_fields_t fields_a = {.rest = a->text, .delimiter = delimiter};
    csv_fields_t fields_b = {.rest = b->text, .delimiter = delimiter};
    for (faro_text_t x, y; csv_next_field(&fields_a, &x) && csv_next_field(&fields_b, &y);) {
        if (faro_text_equal(x, y) && names_classify(x) != CELL_BLANK) {
            return true;
        }
    }
    return false;
}

bool table_row_reads_as_names(const table_t *table, size_t at)
{
    const row_t *row = &table->rows[at];
    bool names = row->words != 0 && !row->has_values;
    for (size_t below = at + 1; names && below < table->num_rows; below++) {
        names = !share_a_cell(row, &table->rows[below], table->delimiter);
    }
    return names;
}

bool table_row_heads_figures(const table_t *table, size_t at)
{
    uint64_t columns = table->rows[at].words;
    for (size_t below = at + 1; below < table->num_rows; below++) {
        if (table->rows[below].fields == table->width) {
            columns &= ~table->rows[below].words;
        }
    }
    size_t rows = 0;
    for (size_t below = at + 1; below < table->num_rows; below++) {
        rows += (table->rows[below].figures & columns) != 0;
    }
    return rows >= ENOUGH_FIGURES && table_row_reads_as_names(table, at);
}
