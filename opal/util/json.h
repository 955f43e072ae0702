/* Writing text into JSON. */
#ifndef FARO_OPAL_JSON_H
#define FARO_OPAL_JSON_H

#include <stdio.h>

/* Writes any bytes as a JSON string, with its quotes. A byte that is not UTF-8 becomes U+FFFD. */
void faro_json_string(const char *text, FILE *out);

#endif
