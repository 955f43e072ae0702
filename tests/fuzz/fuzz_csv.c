/* A libFuzzer target for the parsers of faro_shuffle. The first bytes choose the options. */
#include "fuzz.h"

#include "tests/tools/faro_shuffle/properties.h"
#include "tools/faro_shuffle/csv/key.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const numbers[] = {"1", "2", "3,1", "2,2"};
    static const char *const names[] = {"a", "2", "b,a", "\"a,b\""};
    if (size < 3) {
        return 0;
    }
    const unsigned choice = data[0] | (unsigned)data[1] << 8;
    const faro_text_t text = {(const char *)data + 3, size - 3};
    const size_t seam = text.size * data[2] / UINT8_MAX;
    const size_t columns = 1 + (choice >> 8 & 3);
    const csv_dialect_t dialect = {.delimiter = (choice & 8) != 0 ? '\t' : ',',
                                   .quote = "\"\"'"[choice >> 10 & 3],
                                   .escape = (choice & 0x1000) != 0 ? '\\' : '\0',
                                   .spaced = (choice & 0x2000) != 0};
    format_t format = {.layout = {dialect, columns, columns + (choice >> 14 & 1)},
                       .ragged = (choice & 128) != 0,
                       .record_size = (choice & 16) != 0 ? 100 : MAX_RECORD_SIZE};
    head_hints_t hints = {format, names[choice & 3],
                          .header = (choice & 32) != 0 ? HEADER_LIKELY : HEADER_ABSENT,
                          .skip = (choice & 64) != 0 ? 1 : HEAD_DETECT_TITLES};
    if ((choice & 0x8000) == 0) {
        hints.format.layout.dialect.delimiter = '\0';
    }
    if ((choice & 4) != 0) {
        format.kind = FORMAT_LINES;
        format.layout = (layout_t){{.delimiter = CSV_NO_FIELDS}, .columns = 1, .width = 1};
    }
    REQUIRE_OK(key_from_numbers(numbers[format.kind == FORMAT_LINES ? 0 : choice & 3], &format));
    fuzz_report(scan_knows(dialect) ? check_scanners(text, dialect) : NULL);
    fuzz_report(check_split(&format, text, seam));
    fuzz_report(dialect.escape == '\0' ? check_guess(text, dialect, seam) : NULL);
    fuzz_report(check_head(&hints, text));
    return 0;
}
