/* A libFuzzer target for the parsers of faro_shuffle. The first bytes choose the options. */
#include "fuzz.h"

#include "tests/tools/faro_shuffle/properties.h"
#include "tools/faro_shuffle/key.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const numbers[] = {"1", "2", "3,1", "2,2"};
    static const char *const names[] = {"a", "2", "b,a", "\"a,b\""};
    if (size < 2) {
        return 0;
    }
    const unsigned choice = data[0];
    const faro_text_t text = {(const char *)data + 2, size - 2};
    const size_t seam = text.size * data[1] / UINT8_MAX;
    const bool lines = (choice & 4) != 0;
    format_t format = {.kind = lines ? FORMAT_LINES : FORMAT_CSV,
                       .delimiter = (choice & 8) != 0 ? '\t' : ',',
                       .record_size = (choice & 16) != 0 ? 100 : MAX_RECORD_SIZE};
    REQUIRE_OK(key_from_numbers(numbers[lines ? 0 : choice & 3], &format));
    const head_hints_t hints = {.kind = format.kind,
                                .key = names[choice & 3],
                                .has_header = !lines && (choice & 32) != 0,
                                .skip = (choice & 64) != 0 ? 1 : HEAD_DETECT_TITLES};
    fuzz_report(check_scanners(text, format.delimiter));
    fuzz_report(check_split(&format, text, seam));
    fuzz_report(check_guess(text, format.delimiter, seam));
    fuzz_report(check_head(&hints, text));
    return 0;
}
