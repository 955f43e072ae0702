/* A libFuzzer target for parameters. The input is read as a file, and as a value of each type. */
#include "fuzz.h"

#include "mca/base/param_file.h"
#include "mca/base/param_value.h"

#include <errno.h>

static bool parse_as(faro_param_type_t type, const char *text, faro_param_value_t *value)
{
    static const char *const choices[] = {"auto", "on", "only", NULL};
    const faro_param_t row = {.name = "x", .type = type, .choices = choices};
    return faro_param_parse(&row, text, value);
}

/* The C library is the model, but that it skips leading white space. */
static void check_integer(const char *text)
{
    char *end;
    errno = 0;
    const long long expected = strtoll(text, &end, 10);
    const bool is_integer =
        errno == 0 && end != text && *end == '\0' && strchr("+-0123456789", *text) != NULL;
    faro_param_value_t value;
    REQUIRE(parse_as(FARO_PARAM_INT, text, &value) == is_integer);
    REQUIRE(!is_integer || value.integer == expected);
}

static void check_size(const char *text)
{
    faro_param_value_t value;
    if (!parse_as(FARO_PARAM_SIZE, text, &value)) {
        return;
    }
    const char *unit = strpbrk(text, "kKmMgGtT");
    long double expected = strtold(text, NULL);
    for (const char *letter = "kmgt"; unit != NULL; letter++) {
        expected *= 1024;
        unit = (*unit | ' ') == *letter ? NULL : unit;
    }
    const long double error = expected - (long double)value.size;
    REQUIRE(error > -2 && error < 3);
}

static void check_value(faro_text_t input)
{
    char *text = strndup(input.data, input.size);
    REQUIRE(text != NULL);
    check_integer(text);
    check_size(text);
    faro_param_value_t value;
    REQUIRE(!parse_as(FARO_PARAM_ENUM, text, &value) || (value.choice >= 0 && value.choice < 3));
    REQUIRE(!parse_as(FARO_PARAM_BOOL, text, &value) || strlen(text) <= strlen("disabled"));
    free(text);
}

static bool is_within_a_line(faro_text_t part, faro_text_t whole)
{
    return part.data >= whole.data && part.data + part.size <= whole.data + whole.size &&
           memchr(part.data, '\n', part.size) == NULL && memchr(part.data, '\0', part.size) == NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const faro_text_t input = {(const char *)data, size};
    check_value(input);

    faro_param_file_t file = faro_param_file_start(input.data, input.size);
    for (size_t line = 0;; line = file.line) {
        faro_text_t name;
        faro_text_t value;
        const faro_status_t status = faro_param_file_next(&file, &name, &value);
        if (status == FARO_END) {
            return 0;
        }
        REQUIRE(file.line > line && file.line <= size);
        if (status == FARO_OK) {
            REQUIRE(name.size > 0 && is_within_a_line(name, input));
            REQUIRE(is_within_a_line(value, input));
            check_value(value);
        } else {
            REQUIRE(status == FARO_ERR_INVALID && *faro_error_message() != '\0');
        }
    }
}
