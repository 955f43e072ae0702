/* Parsing the values of options. */
#include "tools/faro_bench/values.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

size_t find_name(const char *const *names, size_t count, const char *text, size_t length)
{
    size_t i = 0;
    while (i < count && (names[i] == NULL || strlen(names[i]) != length ||
                         strncmp(names[i], text, length) != 0)) {
        i++;
    }
    return i;
}

/* Reads digits and perhaps K, M or G, and returns what follows, or NULL. */
static const char *scan_number(const char *text, size_t min, size_t max, size_t *number)
{
    static const char suffixes[] = "KMG";
    char *end;
    errno = 0;
    const unsigned long long digits = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || errno != 0) {
        return NULL;
    }
    const char *suffix = *end == '\0' ? NULL : strchr(suffixes, toupper((unsigned char)*end));
    const size_t unit = suffix == NULL ? 1 : (size_t)1024 << 10 * (suffix - suffixes);
    if (digits > max / unit || digits * unit < min) {
        return NULL;
    }
    *number = digits * unit;
    return suffix == NULL ? end : end + 1;
}

faro_status_t parse_number(const char *text, size_t min, size_t max, size_t *number)
{
    const char *end = scan_number(text, min, max, number);
    if (end == NULL || *end != '\0') {
        return faro_fail(FARO_ERR_INVALID, "expected a whole number from %zu to %zu", min, max);
    }
    return FARO_OK;
}

faro_status_t parse_list(const char *text, size_t step, size_t max, list_t *list)
{
    for (list->count = 0; list->count < MAX_LIST; text++) {
        size_t *value = &list->values[list->count++];
        text = scan_number(text, step, max, value);
        if (text == NULL || (*text != ',' && *text != '\0')) {
            return faro_fail(FARO_ERR_INVALID,
                             "expected whole numbers from %zu to %zu, with commas between", step,
                             max);
        }
        if (*value % step != 0) {
            return faro_fail(FARO_ERR_INVALID, "%zu is not a multiple of %zu", *value, step);
        }
        if (*text == '\0') {
            return FARO_OK;
        }
    }
    return faro_fail(FARO_ERR_INVALID, "expected at most %d numbers", MAX_LIST);
}

faro_status_t parse_share(const char *text, double *share)
{
    char *end;
    *share = strtod(text, &end);
    if (end == text || *end != '\0' || !(*share >= 0 && *share <= 1)) {
        return faro_fail(FARO_ERR_INVALID, "expected a number from 0 to 1");
    }
    return FARO_OK;
}
