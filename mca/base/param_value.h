/* Reading a parameter's value from text. Pure functions: no locale, no allocation, no state. */
#ifndef FARO_MCA_BASE_PARAM_VALUE_H
#define FARO_MCA_BASE_PARAM_VALUE_H

#include <faro/plugin.h>

typedef union faro_param_value {
    int64_t integer;
    size_t size;
    bool boolean;
    int choice;
    const char *string;
} faro_param_value_t;

/* Whether all of `text` is a value of the row's type. A string's value is `text` itself. */
bool faro_param_parse(const faro_param_t *row, const char *text, faro_param_value_t *value);
bool faro_param_in_range(const faro_param_t *row, faro_param_value_t value);

/* Writes what the row allows, such as "an integer from 1 to 8", cut to fit `size`. */
void faro_param_describe(const faro_param_t *row, size_t size, char *text);

/* The size of the field that takes a value of this type; 0 for a type that we do not know. */
size_t faro_param_field_size(faro_param_type_t type);

#endif
