/* What a program may say when it makes a context. */
#ifndef FARO_OPTIONS_H
#define FARO_OPTIONS_H

#include <faro/status.h>

FARO_BEGIN_DECLS

/* A parameter's value, as text. It outranks the environment and the parameter files. This struct
 * never changes. */
typedef struct faro_setting {
    const char *name;
    const char *value;
} faro_setting_t;

/* Start from FARO_OPTIONS_INIT. Nothing here is used after the call that takes it. */
typedef struct faro_options {
    size_t struct_size;

    /* The last setting of a name wins. */
    const faro_setting_t *settings;
    size_t num_settings;

    /* Something of the program's own for the engine to run on. Only a component that adopts this
     * kind is selected. <faro/adopt_mpi.h> and <faro/adopt_ucx.h> fill these in. */
    const char *adopt_kind;
    const void *adopt;

    /* Asked ten to twenty times a second, on the calling thread, while the call waits for the other
     * ranks to join through a ticket or a launcher. Once it returns true the call fails with
     * FARO_ERR_CANCELLED. A language binding looks for Ctrl-C here. It cannot end MPI_Init. May be
     * NULL. */
    bool (*is_cancelled)(void *arg);
    void *cancel_arg;
} faro_options_t;

/* Reads a size as parameters spell it: 4096, 512K, 1.5GiB. Units are powers of 1024. */
FARO_API faro_status_t faro_parse_size(const char *text, size_t *size);

#ifdef __cplusplus
#define FARO_STRUCT_INIT(type)                                                                     \
    [] {                                                                                           \
        type value{};                                                                              \
        value.struct_size = sizeof value;                                                          \
        return value;                                                                              \
    }()
#else
/* All zeros but the size: zero means the default in every such struct. */
#define FARO_STRUCT_INIT(type)                                                                     \
    {                                                                                              \
        .struct_size = sizeof(type)                                                                \
    }
#endif

#define FARO_OPTIONS_INIT FARO_STRUCT_INIT(faro_options_t)

FARO_END_DECLS

#endif
