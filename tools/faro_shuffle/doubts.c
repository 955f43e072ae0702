/* Records that have one reading, which their author is unlikely to have meant. */
#include "doubts.h"

#include "csv.h"

/* Files that were joined with cat keep their headers, and their byte-order marks. */
static size_t find_header(faro_text_t header, faro_text_t text, const batch_t *batch)
{
    const faro_text_t mark = FARO_TEXT_LITERAL(CSV_BYTE_ORDER_MARK);
    for (size_t i = 0; i < batch->count && header.size > 0; i++) {
        const size_t offset = batch->records[i].offset;
        const faro_text_t row = faro_text_slice(text, offset, offset + batch->records[i].size);
        if ((row.data[0] == header.data[0] && faro_text_starts_with(row, header)) ||
            (faro_text_starts_with(row, mark) &&
             faro_text_starts_with(faro_text_from(row, mark.size), header))) {
            return offset;
        }
    }
    return batch->consumed;
}

size_t doubt_find(doubt_t doubt, char delimiter, faro_text_t header, faro_text_t text,
                  const batch_t *batch)
{
    if (doubt == DOUBT_HEADER) {
        return find_header(header, text, batch);
    }
    return batch->may_be_untidy
               ? csv_find_untidy(delimiter, faro_text_slice(text, 0, batch->consumed))
               : batch->consumed;
}

const char *doubt_describe(doubt_t doubt)
{
    return doubt == DOUBT_HEADER
               ? "this row repeats the header, and is kept as a record; if the input was joined "
                 "from several files, name those instead"
               : "the quoted field that starts on this line has text after its closing quote; if "
                 "a quote is missing or is not doubled, rows or fields are being misread";
}
