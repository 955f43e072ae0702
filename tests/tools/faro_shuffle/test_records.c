/* The scan, the splitter and the guess of a boundary, against plainer readers. */
#include "properties.h"

#include "tests/support/harness.h"
#include "tools/faro_shuffle/csv/key.h"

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

static const csv_dialect_t commas = {.delimiter = ',', .quote = '"'};
static const csv_dialect_t lines = {.delimiter = CSV_NO_FIELDS};
/* The scan knows the first four. */
static const csv_dialect_t dialects[] = {
    {',', .quote = '"'},       {'\t', .quote = '"'}, {',', .quote = ';'},       {.delimiter = ','},
    {',', '"', .escape = ';'}, {',', .escape = '"'}, {',', '"', .spaced = true}};

static format_t ragged_format(csv_dialect_t dialect, const char *key, size_t record_size)
{
    format_t format = {.kind = dialect.delimiter == CSV_NO_FIELDS ? FORMAT_LINES : FORMAT_CSV,
                       .layout = {dialect, .columns = 1, .width = 1},
                       .ragged = true,
                       .record_size = record_size};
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
            test_random_below(random, rarity) == 0 ? "\"\",,\t\r\n" : "ab \xa2\x8d\xac;";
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
        ASSERT_HOLDS(
            check_scanners(random_text(&random, bytes, sizeof bytes), dialects[round % 4]));
    }
}

SERIAL_TEST(a_scan_has_room_for_a_window_of_nothing_but_marks)
{
    static char bytes[SCAN_WINDOW];
    for (const char *byte = ",\n\r\""; *byte != '\0'; byte++) {
        memset(bytes, *byte, sizeof bytes);
        ASSERT_HOLDS(check_scanners((faro_text_t){bytes, sizeof bytes}, commas));
    }
}

SERIAL_TEST(an_awkward_file_reads_the_same_wherever_a_buffer_ends)
{
    const faro_text_t text = FARO_TEXT_LITERAL(awkward);
    const format_t formats[] = {ragged_format(commas, "2", 1000),
                                ragged_format(commas, "3,1", 1000),
                                ragged_format(lines, "1", 1000)};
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
    const format_t formats[] = {ragged_format(commas, "1", 9999),
                                ragged_format(commas, "1,1", 9999),
                                ragged_format(commas, "2", 9999), ragged_format(commas, "1", 150),
                                ragged_format(lines, "1", 150)};
    char bytes[2000];
    for (size_t round = 0; round < 10000; round++) {
        test_note("round %zu", round);
        const faro_text_t text = random_text(&random, bytes, sizeof bytes);
        const size_t seam = test_random_below(&random, text.size + 1);
        format_t format = formats[round % COUNT_OF(formats)];
        if (format.kind == FORMAT_CSV) {
            format.layout.dialect = dialects[round % COUNT_OF(dialects)];
        }
        ASSERT_HOLDS(check_split(&format, text, seam));
        ASSERT_HOLDS(check_guess(
            text, format.layout.dialect.escape == '\0' ? format.layout.dialect : commas, seam));
    }
}

/* Rows of three fields, with now and then one byte changed. */
static faro_text_t random_table(test_random_t *random, char delimiter, bool last_is_empty,
                                char *bytes)
{
    static const char *const cells[] = {
        "", "a", " b", "\"c\"", "\"\t,\"\"\"", "\"d\ne\"", "\"\t\t\n\t\t\""};
    static const char *const endings[] = {"\n", "\r\n", "\n \n", ("\n" CSV_BYTE_ORDER_MARK)};
    char *end = bytes;
    for (size_t rows = 1 + test_random_below(random, 20); rows > 0; rows--) {
        for (int column = 0; column < 3; column++) {
            const size_t choices = column == 2 && last_is_empty ? 1 : COUNT_OF(cells) - (rows != 9);
            end = stpcpy(end, cells[test_random_below(random, choices)]);
            *end++ = delimiter;
        }
        end = stpcpy(end - 1, endings[test_random_below(random, COUNT_OF(endings))]);
    }
    const size_t size = (size_t)(end - bytes);
    bytes[test_random_below(random, 2 * size)] = "\",\t\nx"[test_random_below(random, 5)];
    return (faro_text_t){bytes, size};
}

SERIAL_TEST(rows_are_held_to_the_width_of_their_table)
{
    test_random_t random = test_random(4);
    char bytes[2000];
    for (size_t round = 0; round < 20000; round++) {
        test_note("round %zu", round);
        const csv_dialect_t dialect = dialects[round % COUNT_OF(dialects)];
        format_t format = ragged_format(dialect, round % 2 == 0 ? "1" : "2,1", 9999);
        const bool last_is_empty = round % 3 == 0;
        format.ragged = round % 5 == 0;
        format.layout = (layout_t){dialect, .columns = last_is_empty ? 2 : 3, .width = 3};
        const faro_text_t text = random_table(&random, dialect.delimiter, last_is_empty, bytes);
        ASSERT_HOLDS(check_split(&format, text, test_random_below(&random, text.size + 1)));
    }
}

SERIAL_TEST(a_record_may_end_anywhere_near_the_edge_of_a_window)
{
    static char bytes[SCAN_WINDOW + 64];
    const format_t format = ragged_format(commas, "1,2", sizeof bytes);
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
    ck_assert_uint_eq(csv_guess_record_start(commas, text), strlen("2,like,a row\nend\",x\n"));
}

SERIAL_TEST(any_text_has_a_head_or_a_refusal)
{
    test_random_t random = test_random(3);
    char bytes[200];
    for (unsigned round = 0; round < 5000; round++) {
        test_note("round %u", round);
        const head_hints_t hints = {
            .format = ragged_format((csv_dialect_t){.quote = '"', .spaced = true}, "1", 99),
            .key = round % 2 == 0 ? "a" : "2",
            .header = (header_hint_t)(round % 3),
            .skip = HEAD_DETECT_TITLES};
        ASSERT_HOLDS(check_head(&hints, random_text(&random, bytes, sizeof bytes)));
    }
}
