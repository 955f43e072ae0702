/* The scan, the splitter and the guess of a boundary, against plainer readers. */
#include "properties.h"

#include "tests/support/harness.h"
#include "tools/faro_shuffle/csv.h"
#include "tools/faro_shuffle/key.h"

#define ASSERT_HOLDS(check)                                                                        \
    do {                                                                                           \
        const char *broken = (check);                                                              \
        ASSERT_MSG(broken == NULL, "%s", broken);                                                  \
    } while (0)

static const char awkward[] = "1,plain,a\r\n"
                              "2,\"quoted, with \"\"quotes\"\"\",b\n"
                              "\r\n\n"
                              "3,5\" of rain,\"c\r\n4,not,a row\r\n\"\r"
                              "4,\"closed\"and more\",d\n"
                              "\"5\n\",\"\",\"\"\"\"\r\n"
                              ",,\n"
                              "6,\xff\0\xc3\xa9,\"\n\"\"\n,\"\n"
                              "7,last,no line end";

static format_t format_of(format_kind_t kind, const char *key, size_t record_size)
{
    format_t format = {.kind = kind, .delimiter = ',', .record_size = record_size};
    ASSERT_OK(key_from_numbers(key, &format));
    return format;
}

/* Mostly syntax, or mostly letters, so that both dense and empty blocks occur. */
static faro_text_t random_text(test_random_t *random, char *bytes, size_t capacity)
{
    const size_t size = test_random_below(random, capacity);
    const size_t rarity = (size_t)1 << test_random_below(random, 8);
    for (size_t i = 0; i < size; i++) {
        const char *choices =
            test_random_below(random, rarity) == 0 ? "\"\",,,\r\n" : "ab \xa2\x8d\xac;";
        bytes[i] = choices[test_random_below(random, 7)];
    }
    return (faro_text_t){bytes, size};
}

SERIAL_TEST(the_portable_scan_is_always_available)
{
    const scanner_t *scanners;
    const size_t count = scan_available(&scanners);
    ck_assert_str_eq(scanners[count - 1].name, "portable");
}

SERIAL_TEST(every_form_of_the_scan_agrees_with_the_grammar)
{
    test_random_t random = test_random(1);
    char bytes[700];
    for (int round = 0; round < 20000; round++) {
        test_note("round %d", round);
        ASSERT_HOLDS(check_scanners(random_text(&random, bytes, sizeof bytes), ','));
    }
}

SERIAL_TEST(a_scan_has_room_for_a_window_of_nothing_but_marks)
{
    static char bytes[SCAN_WINDOW];
    for (const char *byte = ",\n\r\""; *byte != '\0'; byte++) {
        memset(bytes, *byte, sizeof bytes);
        ASSERT_HOLDS(check_scanners((faro_text_t){bytes, sizeof bytes}, ','));
    }
}

SERIAL_TEST(an_awkward_file_reads_the_same_wherever_a_buffer_ends)
{
    const faro_text_t text = FARO_TEXT_LITERAL(awkward);
    const format_t formats[] = {format_of(FORMAT_CSV, "2", 1000),
                                format_of(FORMAT_CSV, "3,1", 1000),
                                format_of(FORMAT_LINES, "1", 1000)};
    for (size_t seam = 0; seam <= text.size; seam++) {
        for (size_t i = 0; i < COUNT_OF(formats); i++) {
            test_note("format %zu, seam %zu", i, seam);
            ASSERT_HOLDS(check_split(&formats[i], text, seam));
        }
    }
}

SERIAL_TEST(random_text_gives_the_records_and_faults_of_a_naive_reader)
{
    test_random_t random = test_random(2);
    const format_t formats[] = {format_of(FORMAT_CSV, "1", 9999),
                                format_of(FORMAT_CSV, "1,1", 9999),
                                format_of(FORMAT_CSV, "2", 9999), format_of(FORMAT_CSV, "1", 150),
                                format_of(FORMAT_LINES, "1", 150)};
    char bytes[2000];
    for (size_t round = 0; round < 10000; round++) {
        test_note("round %zu", round);
        const faro_text_t text = random_text(&random, bytes, sizeof bytes);
        const size_t seam = test_random_below(&random, text.size + 1);
        ASSERT_HOLDS(check_split(&formats[round % COUNT_OF(formats)], text, seam));
        ASSERT_HOLDS(check_guess(text, ',', seam));
    }
}

SERIAL_TEST(a_record_may_end_anywhere_near_the_edge_of_a_window)
{
    static char bytes[SCAN_WINDOW + 64];
    const format_t format = format_of(FORMAT_CSV, "1,2", sizeof bytes);
    for (size_t size = SCAN_WINDOW - 20; size < SCAN_WINDOW + 4; size++) {
        memset(bytes, 'x', sizeof bytes);
        bytes[0] = '"';
        const size_t total = (size_t)(stpcpy(bytes + size, "\"\"\",b\r\nc,d\r\ne,f\r\n") - bytes);
        ASSERT_HOLDS(check_split(&format, (faro_text_t){bytes, total}, total));
    }
}

SERIAL_TEST(a_guess_from_inside_quotes_skips_the_rest_of_the_field)
{
    const faro_text_t text = faro_text_of("2,like,a row\nend\",x\n3,\"a, b\",y\n");
    ck_assert_uint_eq(csv_guess_record_start(',', text), strlen("2,like,a row\nend\",x\n"));
}

SERIAL_TEST(any_text_has_a_head_or_a_refusal)
{
    test_random_t random = test_random(3);
    char bytes[200];
    for (unsigned round = 0; round < 5000; round++) {
        test_note("round %u", round);
        const head_hints_t hints = {.key = round % 2 == 0 ? "a" : "2",
                                    .has_header = round % 3 != 0,
                                    .skip = HEAD_DETECT_TITLES};
        ASSERT_HOLDS(check_head(&hints, random_text(&random, bytes, sizeof bytes)));
    }
}
