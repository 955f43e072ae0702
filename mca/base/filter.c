/* Include and exclude lists. */
#include "mca/base/filter.h"

bool faro_filter_next(faro_span_t *rest, faro_span_t *name)
{
    if (rest->size == 0) {
        return false;
    }
    *name = faro_span_trim(faro_span_take(rest, ','));
    return true;
}

bool faro_filter_parse(const char *text, faro_filter_t *filter)
{
    const faro_span_t all = faro_span_trim(faro_span_of(text));
    const bool excludes = all.size > 0 && all.start[0] == '^';
    const faro_span_t names = faro_span_skip(all, excludes);
    if (excludes && names.size == 0) {
        return false;
    }
    faro_span_t name;
    for (faro_span_t rest = names; faro_filter_next(&rest, &name);) {
        if (name.size == 0 || memchr(name.start, '^', name.size) != NULL) {
            return false;
        }
    }
    *filter = (faro_filter_t){.includes = !excludes && names.size > 0, .names = names};
    return true;
}

bool faro_filter_allows(const faro_filter_t *filter, const char *component)
{
    faro_span_t name;
    for (faro_span_t rest = filter->names; faro_filter_next(&rest, &name);) {
        if (faro_span_equals(name, component)) {
            return filter->includes;
        }
    }
    return !filter->includes;
}
