/* The two forms of faro_info's output. */
#ifndef FARO_TOOLS_INFO_FORMAT_H
#define FARO_TOOLS_INFO_FORMAT_H

#include <faro/info.h>

/* Each prints one thing to standard output. The caller checks the stream once, at the end. */
typedef struct faro_info_format {
    void (*version)(const char *version);
    void (*framework)(const faro_info_framework_t *framework);
    void (*component)(const faro_info_component_t *component);
    void (*param)(const faro_info_param_t *param);
} faro_info_format_t;

extern const faro_info_format_t faro_info_pretty;
extern const faro_info_format_t faro_info_parsable;

/* Prints text with \\ for a backslash and \xNN for a control character, so it stays on one line. */
void faro_info_put(const char *text, size_t size);

#endif
