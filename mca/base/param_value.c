/* Strict parsers for the types of parameter: a text is a value in full, or is refused. */
#include "mca/base/param_value.h"

#include "opal/util/error.h"
#include "opal/util/util.h"

#include <faro/options.h>

#include <inttypes.h>

static const char DIGITS[] = "0123456789";
static const char UNITS[] = "KMGT";

/* Unlike tolower, it is the same in every locale. */
static int fold_case(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool is_word(const char *text, const char *word)
{
    for (; *word != '\0' && fold_case(*text) == fold_case(*word); word++) {
        text++;
    }
    return *text == '\0' && *word == '\0';
}

static bool find_word(const char *const *words, const char *text, int *index)
{
    for (int i = 0; words[i] != NULL; i++) {
        if (is_word(text, words[i])) {
            *index = i;
            return true;
        }
    }
    return false;
}

/* Consumes one or more digits. */
static bool take_number(const char **text, uint64_t *number)
{
    const size_t count = strspn(*text, DIGITS);
    *number = 0;
    for (size_t i = 0; i < count; i++) {
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, (*text)[i] - '0', number)) {
            return false;
        }
    }
    *text += count;
    return count > 0;
}

static bool parse_integer(const char *text, int64_t *value)
{
    const bool negative = *text == '-';
    text += negative || *text == '+';
    uint64_t magnitude;
    return take_number(&text, &magnitude) && *text == '\0' &&
           !__builtin_mul_overflow(magnitude, negative ? -1 : 1, value);
}

/* "", "B", or a letter of UNITS that "B" or "iB" may follow. All are powers of 1024. */
static bool parse_unit(const char *text, uint64_t *unit)
{
    *unit = 1;
    for (size_t i = 0; UNITS[i] != '\0'; i++) {
        if (fold_case(*text) == fold_case(UNITS[i])) {
            *unit = UINT64_C(1) << (10 * (i + 1));
            return text[1] == '\0' || is_word(text + 1, "B") || is_word(text + 1, "iB");
        }
    }
    return *text == '\0' || is_word(text, "B");
}

/* unit * 0.DIGITS, rounded down. Going from the last digit keeps it exact, and below `unit`. */
static uint64_t scale_fraction(const char *digits, size_t count, uint64_t unit)
{
    uint64_t bytes = 0;
    while (count-- > 0) {
        bytes = (bytes + (uint64_t)(digits[count] - '0') * unit) / 10;
    }
    return bytes;
}

static bool parse_size(const char *text, size_t *value)
{
    uint64_t whole;
    if (!take_number(&text, &whole)) {
        return false;
    }
    const bool has_point = *text == '.';
    const char *fraction = text + has_point;
    const size_t places = strspn(fraction, DIGITS);
    uint64_t unit;
    if (!parse_unit(fraction + places, &unit) || (has_point && (places == 0 || unit == 1))) {
        return false;
    }
    return !__builtin_mul_overflow(whole, unit, &whole) &&
           !__builtin_add_overflow(whole, scale_fraction(fraction, places, unit), value);
}

faro_status_t faro_parse_size(const char *text, size_t *size)
{
    size_t value;
    if (!parse_size(text, &value)) {
        return faro_fail(FARO_ERR_INVALID, "'%s' is not a size such as 4096, 512K or 1.5G", text);
    }
    *size = value;
    return FARO_OK;
}

static bool parse_boolean(const char *text, bool *value)
{
    static const char *const false_then_true[] = {"0",   "1",  "false",    "true",    "no", "yes",
                                                  "off", "on", "disabled", "enabled", NULL};
    int index;
    if (!find_word(false_then_true, text, &index)) {
        return false;
    }
    *value = index % 2 == 1;
    return true;
}

/* Among the choices, 0 and 1 may be spelt as booleans are. */
static bool parse_choice(const char *const *choices, const char *text, int *choice)
{
    bool boolean;
    return find_word(choices, text, choice) ||
           (parse_boolean(text, &boolean) && find_word(choices, boolean ? "1" : "0", choice));
}

bool faro_param_parse(const faro_param_t *row, const char *text, faro_param_value_t *value)
{
    switch (row->type) {
    case FARO_PARAM_INT:
        return parse_integer(text, &value->integer);
    case FARO_PARAM_SIZE:
        return parse_size(text, &value->size);
    case FARO_PARAM_BOOL:
        return parse_boolean(text, &value->boolean);
    case FARO_PARAM_ENUM:
        return parse_choice(row->choices, text, &value->choice);
    case FARO_PARAM_STRING:
        value->string = text;
        return true;
    }
    return false;
}

static bool has_range(const faro_param_t *row)
{
    return row->min != 0 || row->max != 0;
}

/* A row that gives only a least value has no greatest. */
static bool has_maximum(const faro_param_t *row)
{
    return row->max >= row->min && row->max != INT64_MAX;
}

bool faro_param_in_range(const faro_param_t *row, faro_param_value_t value)
{
    if (!has_range(row) || (row->type != FARO_PARAM_INT && row->type != FARO_PARAM_SIZE)) {
        return true;
    }
    const int64_t number =
        row->type == FARO_PARAM_INT ? value.integer : (int64_t)faro_min(value.size, INT64_MAX);
    return number >= row->min && (!has_maximum(row) || number <= row->max);
}

static void append_bound(const faro_param_t *row, int64_t bound, size_t size, char *text)
{
    size_t steps = 0;
    while (row->type == FARO_PARAM_SIZE && bound != 0 && bound % 1024 == 0 &&
           UNITS[steps] != '\0') {
        bound /= 1024;
        steps++;
    }
    faro_text_append(text, size, "%" PRId64, bound);
    if (steps > 0) {
        faro_text_append(text, size, "%c", UNITS[steps - 1]);
    }
}

static void append_range(const faro_param_t *row, size_t size, char *text)
{
    if (!has_range(row)) {
        return;
    }
    faro_text_append(text, size, "%s", has_maximum(row) ? " from " : " of at least ");
    append_bound(row, row->min, size, text);
    if (has_maximum(row)) {
        faro_text_append(text, size, " to ");
        append_bound(row, row->max, size, text);
    }
}

void faro_param_describe(const faro_param_t *row, size_t size, char *text)
{
    text[0] = '\0';
    switch (row->type) {
    case FARO_PARAM_INT:
        faro_text_append(text, size, "an integer");
        append_range(row, size, text);
        break;
    case FARO_PARAM_SIZE:
        faro_text_append(text, size, "a size");
        append_range(row, size, text);
        faro_text_append(text, size, ", in bytes or with K, M, G or T (as in 1.5G)");
        break;
    case FARO_PARAM_BOOL:
        faro_text_append(text, size, "a boolean: 0 or 1, false or true, no or yes, off or on");
        break;
    case FARO_PARAM_ENUM:
        for (size_t i = 0; row->choices[i] != NULL; i++) {
            faro_text_append(text, size, "%s%s", i == 0 ? "one of " : ", ", row->choices[i]);
        }
        break;
    case FARO_PARAM_STRING:
        faro_text_append(text, size, "any text");
        break;
    }
}

size_t faro_param_field_size(faro_param_type_t type)
{
    switch (type) {
    case FARO_PARAM_INT:
        return sizeof(int64_t);
    case FARO_PARAM_SIZE:
        return sizeof(size_t);
    case FARO_PARAM_BOOL:
        return sizeof(bool);
    case FARO_PARAM_ENUM:
        return sizeof(int);
    case FARO_PARAM_STRING:
        return sizeof(const char *);
    }
    return 0;
}
