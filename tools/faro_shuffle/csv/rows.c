/* The shape of the rows at the top of a file. */
#include "rows.h"

row_t row_at(csv_dialect_t dialect, faro_text_t text)
{
    csv_state_t state = CSV_OPEN;
    row_t row = {.text = faro_text_slice(text, 0, csv_record_end(&state, dialect, text))};
    csv_fields_t fields = csv_fields(dialect, row.text);
    size_t spaces = 0;
    bool lacks_space = false;
    for (faro_text_t field; csv_next_field(&fields, &field) && fields.rest.size > 0;) {
        spaces += fields.rest.data[0] == ' ';
        lacks_space |= fields.rest.data[0] != ' ';
    }
    row.fields = fields.count + !fields.done;
    row.untidy = fields.untidy;
    row.spaced = spaces > 0 && !lacks_space;
    row.unclosed = state == CSV_QUOTED;
    return row;
}

bool rows_next(csv_dialect_t dialect, faro_text_t *rest, row_t *row)
{
    while (rest->size > 0) {
        const faro_text_t line = faro_text_slice(*rest, 0, csv_line_end(*rest));
        *row = row_at(dialect, row_is_comment(line) ? line : *rest);
        size_t next = csv_past_line_end(*rest, row->text.size);
        if (row->unclosed && !row_is_comment(line)) {
            *row = row_at(dialect, line);
            next = rest->size;
        }
        *rest = faro_text_from(*rest, next);
        if (!csv_is_blank(dialect, row->text)) {
            return true;
        }
    }
    return false;
}

faro_text_t rows_after_comments(faro_text_t text)
{
    faro_text_t last_comment = text;
    while (text.size > 0 && (row_is_comment(text) || csv_is_line_end(text.data[0]))) {
        last_comment = row_is_comment(text) ? text : last_comment;
        text = faro_text_from(text, csv_past_line_end(text, csv_line_end(text)));
    }
    return text.size > 0 ? text : last_comment;
}
