/* The command line of faro_bench. */
#ifndef FARO_BENCH_OPTIONS_H
#define FARO_BENCH_OPTIONS_H

#include "tools/common/cli.h"
#include "tools/faro_bench/values.h"

typedef enum command {
    COMMAND_SHUFFLE,
    COMMAND_ENGINE,
    COMMAND_SCALE,
    COMMAND_SPILL,
    COMMAND_ITEMS,
    COMMAND_WRITERS,
    NUM_COMMANDS
} command_t;

typedef enum method_id {
    METHOD_FARO,
    METHOD_STREAM,
    METHOD_LOCAL,
    METHOD_ALLTOALLV,
    METHOD_STEPS,
    METHOD_PACKED,
    METHOD_PAIRS,
    NUM_METHODS
} method_id_t;

extern const char *const command_names[NUM_COMMANDS];

/* `faro_bench --help` says what each means. The command's defaults are filled in. */
typedef struct options {
    command_t command;
    unsigned baselines; /* 1 << method_id_t */
    faro_cli_t cli;

    list_t sizes;
    list_t partitions; /* empty: one for each rank */
    size_t bytes;
    double skew;
    size_t repetitions;
    size_t warmups;
    size_t threads;
    size_t sequence; /* 0: not asked for */
    size_t peers;    /* 0: all ranks */
    bool help, version, json;
    bool baselines_first;
    bool cold;
    bool on_device;
    bool explicit_writer;
    bool single_thread;
    const char *spoil;
    list_t ranks;
    list_t factors;
    list_t items;
    size_t rounds; /* 0: as many as suit the items */
} options_t;

/* FARO_ERR_INVALID describes a mistake. Release `options->cli` whatever this returns. */
faro_status_t options_parse(int argc, char **argv, options_t *options);

/* The value that the options give a parameter of Faro, or NULL. */
const char *options_setting(const options_t *options, const char *name);

#endif
