/* A framework that exists only to be loaded: what its plugins and the tests share. */
#ifndef FARO_TESTS_TOY_H
#define FARO_TESTS_TOY_H

#include <faro/plugin.h>

enum { TOY_MAJOR = 3, TOY_MINOR = 1, TOY_ANSWER = 42 };

typedef struct toy_ops {
    size_t struct_size;
    int (*required)(void);
    int (*optional)(void);
} toy_ops_t;

typedef struct toy_config {
    int64_t count;
    size_t bytes;
    bool declines;
    int colour;
    const char *label;
} toy_config_t;

/* The test program's: appends "event name;" to this thread's journal. */
FARO_API void toy_record(const char *event, const faro_plugin_t *plugin);

#endif
