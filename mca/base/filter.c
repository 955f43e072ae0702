/* Include and exclude lists. */
#include "mca/base/filter.h"

bool faro_filter_next(faro_text_t *rest, faro_text_t *name)
{
    if (rest->size == 0) {
        return false;
    }
    *name = faro_text_trim(faro_text_take(rest, ','));
    return true;
}

bool faro_filter_parse(const char *text, faro_filter_t *filter)
{
    const faro_text_t all = faro_text_trim(faro_text_of(text));
    const bool excludes = all.size > 0 && all.data[0] == '^';
    const faro_text_t names = faro_text_from(all, excludes);
    if (excludes && names.size == 0) {
        return false;
    }
    faro_text_t name;
    for (faro_text_t rest = names; faro_filter_next(&rest, &name);) {
        if (name.size == 0 || memchr(name.data, '^', name.size) != NULL) {
            return false;
        }
    }
    *filter = (faro_filter_t){.includes = !excludes && names.size > 0, .names = names};
    return true;
}

bool faro_filter_allows(const faro_filter_t *filter, const char *component)
{
    faro_text_t name;
    for (faro_text_t rest = filter->names; faro_filter_next(&rest, &name);) {
        if (faro_text_is(name, component)) {
            return filter->includes;
        }
    }
    return !filter->includes;
}
