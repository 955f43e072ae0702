/* What the user is told of a record that is refused. */
#include "faults.h"

#include "rows.h"

static faro_status_t describe_width(const format_t *format, split_fault_t fault, faro_text_t text)
{
    const csv_dialect_t dialect = format->layout.dialect;
    const row_t row = row_at(dialect, text);
    shown_t shown;
    names_show((names_t){row.text, dialect}, &shown);
    if (fault == SPLIT_EXTRA_FIELD) {
        return faro_fail(FARO_ERR_INVALID,
                         "the row has text beyond the header's %zu fields: %s" FLAGS_TO_TRY,
                         format->layout.columns, shown.text);
    }
    const bool for_key = fault == SPLIT_NO_KEY;
    return faro_fail(FARO_ERR_INVALID, "the row has %zu field%s, and the %s %zu: %s" FLAGS_TO_TRY,
                     row.fields, row.fields == 1 ? "" : "s", for_key ? "key needs" : "table has",
                     for_key ? format->min_fields : format->layout.width, shown.text);
}

faro_status_t fault_describe(const format_t *format, split_fault_t fault, faro_text_t text)
{
    switch (fault) {
    case SPLIT_OK:
        break;
    case SPLIT_WRONG_WIDTH:
    case SPLIT_EXTRA_FIELD:
    case SPLIT_NO_KEY:
        return describe_width(format, fault, text);
    case SPLIT_UNTIDY:
        return faro_fail(FARO_ERR_INVALID, "the row has text after a closing quote" FLAGS_TO_TRY);
    case SPLIT_SWALLOWED_ROWS:
        return faro_fail(FARO_ERR_INVALID,
                         "the row has a quote that would swallow whole rows, and in tab-separated "
                         "text it may be data" FLAGS_TO_TRY);
    case SPLIT_ALTERED_HEADER:
        return faro_fail(FARO_ERR_INVALID,
                         "the row has the header's names in another order or spelling, as if "
                         "files that differ were joined" FLAGS_TO_TRY);
    case SPLIT_OPEN_QUOTE:
        return faro_fail(FARO_ERR_INVALID,
                         "unclosed quote%s: the input ends inside the field that starts on this "
                         "line" FLAGS_TO_TRY,
                         format->layout.dialect.escape != '\0' ? " or escape" : "");
    case SPLIT_TOO_LONG:
        return faro_fail(FARO_ERR_INVALID,
                         "the record is longer than the limit of %zu bytes, which --max-record "
                         "raises%s",
                         format->record_size,
                         format->kind == FORMAT_CSV ? ", or has an unclosed quote" FLAGS_TO_TRY
                                                    : "");
    case SPLIT_CUT_SHORT:
        return faro_fail(FARO_ERR_INVALID,
                         "the last record has only %zu of the %zu bytes that --format gives it",
                         text.size, format->record_size);
    }
    return FARO_OK;
}
