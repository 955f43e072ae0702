/* Parsing the command line, and each command's defaults. */
#include "tools/faro_bench/options.h"

#include "tools/common/basics.h"

#include <stdlib.h>
#include <string.h>

/* Far from any overflow in what the benchmarks multiply them by. */
#define MAX_BYTES ((size_t)1 << 40)
#define MAX_COUNT ((size_t)1 << 20)
#define MAX_THREADS ((size_t)4096)
#define ALL_BASELINES ((1U << NUM_METHODS) - 1 - (1U << METHOD_FARO))

const char *const command_names[NUM_COMMANDS] = {"shuffle", "engine", "scale",
                                                 "spill",   "items",  "writers"};

/* What each command compares. Those of shuffle are in the order of method_id_t. */
static const char *const method_names[NUM_COMMANDS][NUM_METHODS] = {
    [COMMAND_SHUFFLE] = {"faro", "stream", "local", "alltoallv", "steps", "packed", "pairs"},
    [COMMAND_ENGINE] = {"faro", "mpi", "ucp", "ucp-multi"},
    [COMMAND_SCALE] = {"faro"},
    [COMMAND_SPILL] = {"faro", "file"},
    [COMMAND_ITEMS] = {"faro", "alltoallv"},
    [COMMAND_WRITERS] = {"faro"},
};

static const options_t defaults[NUM_COMMANDS] = {
    [COMMAND_SHUFFLE] = {.sizes = {3, {64, 4 * KIB, MIB}},
                         .bytes = 128 * MIB,
                         .repetitions = 5,
                         .warmups = 2,
                         .baselines = ALL_BASELINES},
    [COMMAND_ENGINE] = {.sizes = {1, {MIB}}, .repetitions = 100, .warmups = 2, .threads = 2},
    [COMMAND_SCALE] = {.ranks = {3, {16, 64, 256}}, .repetitions = 20},
    [COMMAND_SPILL] = {.sizes = {1, {4 * KIB}}, .repetitions = 3, .factors = {3, {1, 8, 10}}},
    [COMMAND_ITEMS] = {.items = {3, {16 * MIB, 1000, 16}}, .repetitions = 7, .warmups = 1},
    [COMMAND_WRITERS] = {.bytes = MAX_BYTES, .repetitions = 3},
};

enum {
    SHUFFLE = 1 << COMMAND_SHUFFLE,
    ENGINE = 1 << COMMAND_ENGINE,
    SCALE = 1 << COMMAND_SCALE,
    SPILL = 1 << COMMAND_SPILL,
    ITEMS = 1 << COMMAND_ITEMS,
    WRITERS = 1 << COMMAND_WRITERS,
    ANY = SHUFFLE | ENGINE | SCALE | SPILL | ITEMS | WRITERS
};

/* Name, text, argument, and the commands that take it. */
#define OPTION_LIST(X)                                                                             \
    X(HELP, "help", no_argument, ANY)                                                              \
    X(JSON, "json", no_argument, ANY)                                                              \
    X(REPETITIONS, "repetitions", required_argument, ANY)                                          \
    X(SPOIL, "spoil", required_argument, ANY)                                                      \
    X(SIZES, "sizes", required_argument, SHUFFLE | ENGINE | SPILL)                                 \
    X(THREADS, "threads", required_argument, SHUFFLE | ENGINE | SPILL | ITEMS)                     \
    X(WARMUPS, "warmups", required_argument, SHUFFLE | ENGINE | ITEMS)                             \
    X(SINGLE_THREAD, "single-thread", no_argument, SHUFFLE | ENGINE | ITEMS)                       \
    X(PARTITIONS, "partitions", required_argument, SHUFFLE | SPILL)                                \
    X(SKEW, "skew", required_argument, SHUFFLE | SPILL)                                            \
    X(WRITER, "writer", required_argument, SHUFFLE | SPILL)                                        \
    X(BYTES, "bytes", required_argument, SHUFFLE | WRITERS)                                        \
    X(BASELINES, "baselines", required_argument, SHUFFLE)                                          \
    X(BASELINES_FIRST, "baselines-first", no_argument, SHUFFLE)                                    \
    X(MEMORY, "memory", required_argument, SHUFFLE)                                                \
    X(COLD, "cold", no_argument, SHUFFLE)                                                          \
    X(SEQUENCE, "sequence", required_argument, SHUFFLE)                                            \
    X(PEERS, "peers", required_argument, SCALE)                                                    \
    X(ITEMS, "items", required_argument, ITEMS)                                                    \
    X(ROUNDS, "rounds", required_argument, ITEMS)                                                  \
    X(RANKS, "ranks", required_argument, SCALE)                                                    \
    X(LIMIT, "limit", required_argument, SPILL)                                                    \
    X(FACTORS, "factors", required_argument, SPILL)                                                \
    X(SPILL_DIR, "spill-dir", required_argument, SPILL)

#define AS_ENUMERATOR(name, text, argument, commands) OPTION_##name,
#define AS_LONG_OPTION(name, text, argument, commands)                                             \
    {text, argument, NULL, FARO_CLI_FIRST_FREE + OPTION_##name},
#define AS_COMMANDS(name, text, argument, commands) commands,

typedef enum option_id { OPTION_LIST(AS_ENUMERATOR) NUM_OPTIONS } option_id_t;
static const struct option long_options[] = {OPTION_LIST(AS_LONG_OPTION) FARO_CLI_OPTIONS, {0}};
static const unsigned commands_of[NUM_OPTIONS] = {OPTION_LIST(AS_COMMANDS)};

static faro_status_t parse_baselines(const char *text, unsigned *baselines)
{
    *baselines = strcmp(text, "all") == 0 ? ALL_BASELINES : 0;
    if (*baselines != 0 || strcmp(text, "none") == 0) {
        return FARO_OK;
    }
    do {
        const size_t length = strcspn(text, ",");
        const unsigned bit =
            1U << find_name(method_names[COMMAND_SHUFFLE], NUM_METHODS, text, length);
        if (!(bit & ALL_BASELINES)) {
            return faro_fail(
                FARO_ERR_INVALID,
                "expected all, none, or some of stream,local,alltoallv,steps,packed,pairs");
        }
        *baselines |= bit;
        text += length;
    } while (*text++ != '\0');
    return FARO_OK;
}

static faro_status_t parse_writer(const char *text, bool *explicit_writer)
{
    *explicit_writer = strcmp(text, "explicit") == 0;
    if (!*explicit_writer && strcmp(text, "thread") != 0) {
        return faro_fail(FARO_ERR_INVALID, "expected thread or explicit");
    }
    return FARO_OK;
}

static faro_status_t parse_memory(const char *text, bool *on_device)
{
    *on_device = strcmp(text, "device") == 0;
    return *on_device || strcmp(text, "host") == 0
               ? FARO_OK
               : faro_fail(FARO_ERR_INVALID, "expected host or device");
}

static faro_status_t take_spoil(const char *text, options_t *options)
{
    options->spoil = text;
    if (find_name(method_names[options->command], NUM_METHODS, text, strlen(text)) == NUM_METHODS) {
        return faro_fail(FARO_ERR_INVALID, "expected faro or the name of a baseline");
    }
    return FARO_OK;
}

static faro_status_t take_value(option_id_t id, const char *text, options_t *options)
{
    switch (id) {
    case OPTION_REPETITIONS:
        return parse_number(text, 1, MAX_COUNT, &options->repetitions);
    case OPTION_WARMUPS:
        return parse_number(text, 0, MAX_COUNT, &options->warmups);
    case OPTION_THREADS:
        return parse_number(text, 1, MAX_THREADS, &options->threads);
    case OPTION_SEQUENCE:
        return parse_number(text, 1, MAX_COUNT, &options->sequence);
    case OPTION_PEERS:
        return parse_number(text, 1, MAX_THREADS, &options->peers);
    case OPTION_BYTES:
        return parse_number(text, 1, MAX_BYTES, &options->bytes);
    case OPTION_LIMIT:
        return faro_cli_set(&options->cli, "memory_limit", text);
    case OPTION_SIZES:
        return parse_list(text, sizeof(uint64_t), MAX_BYTES, &options->sizes);
    case OPTION_PARTITIONS:
        return parse_list(text, 1, UINT32_MAX, &options->partitions);
    case OPTION_ITEMS:
        return parse_list(text, 1, MAX_BYTES, &options->items);
    case OPTION_ROUNDS:
        return parse_number(text, 1, MAX_COUNT, &options->rounds);
    case OPTION_RANKS:
        return parse_list(text, 1, MAX_THREADS, &options->ranks);
    case OPTION_FACTORS:
        return parse_list(text, 1, MAX_COUNT, &options->factors);
    case OPTION_SKEW:
        return parse_share(text, &options->skew);
    case OPTION_BASELINES:
        return parse_baselines(text, &options->baselines);
    case OPTION_WRITER:
        return parse_writer(text, &options->explicit_writer);
    case OPTION_MEMORY:
        return parse_memory(text, &options->on_device);
    case OPTION_SPOIL:
        return take_spoil(text, options);
    case OPTION_SPILL_DIR:
        return faro_cli_set(&options->cli, "spill_dir", text);
    default:
        options->help |= id == OPTION_HELP;
        options->json |= id == OPTION_JSON;
        options->cold |= id == OPTION_COLD;
        options->single_thread |= id == OPTION_SINGLE_THREAD;
        options->baselines_first |= id == OPTION_BASELINES_FIRST;
        return FARO_OK;
    }
}

/* As getopt_long, but a letter comes back as its long option. */
static int next_option(int argc, char **argv)
{
    const int code = getopt_long(argc, argv, "+:hj:", long_options, NULL);
    switch (code) {
    case 'h':
        return FARO_CLI_FIRST_FREE + OPTION_HELP;
    case 'j':
        return FARO_CLI_FIRST_FREE + OPTION_THREADS;
    default:
        return code;
    }
}

static faro_status_t take_option(int code, int argc, char **argv, options_t *options)
{
    switch (code) {
    case FARO_CLI_MCA:
        return faro_cli_take_mca(&options->cli, argc, argv);
    case FARO_CLI_VERSION:
        options->version = true;
        return FARO_OK;
    case ':':
    case '?':
        return faro_cli_mistake(code, argv, long_options);
    default:
        break;
    }
    const option_id_t id = (option_id_t)(code - FARO_CLI_FIRST_FREE);
    const char *name = long_options[id].name;
    if (!(commands_of[id] & 1U << options->command)) {
        return faro_fail(FARO_ERR_INVALID, "%s does not take --%s", command_names[options->command],
                         name);
    }
    faro_status_t status = take_value(id, optarg, options);
    return status == FARO_OK ? status : faro_fail_while(status, "--%s '%s'", name, optarg);
}

/* `given` has the bit of each option_id_t that was on the command line. */
static faro_status_t check_together(options_t *options, unsigned given)
{
    const bool several = options->sizes.count > 1 || options->partitions.count > 1;
    if (options->command == COMMAND_SPILL && several) {
        return faro_fail(FARO_ERR_INVALID, "spill takes one size and one partition count");
    }
    if (options->on_device &&
        given & (1U << OPTION_COLD | 1U << OPTION_WRITER | 1U << OPTION_BASELINES_FIRST)) {
        return faro_fail(FARO_ERR_INVALID,
                         "--memory device takes none of --cold, --writer and --baselines-first");
    }
    if (options->on_device && options->baselines != 0 && options->baselines != ALL_BASELINES) {
        return faro_fail(FARO_ERR_INVALID,
                         "--memory device has baselines of its own: --baselines is all or none");
    }
    if (options->sequence > 0 && (several || options->cold || options->on_device)) {
        return faro_fail(FARO_ERR_INVALID,
                         "with --sequence, give --sizes one size, at most one "
                         "partition count, and neither --cold nor --memory device");
    }
    if (options->cold) {
        if (several || given & (1U << OPTION_REPETITIONS | 1U << OPTION_WARMUPS)) {
            return faro_fail(FARO_ERR_INVALID,
                             "a process has only one first shuffle: with --cold, give --sizes one "
                             "size, at most one partition count, and no repetitions or warm-ups");
        }
        options->repetitions = 1;
        options->warmups = 0;
    }
    return FARO_OK;
}

const char *options_setting(const options_t *options, const char *name)
{
    const faro_options_t *given = &options->cli.options;
    for (size_t i = given->num_settings; i-- > 0;) {
        if (strcmp(given->settings[i].name, name) == 0) {
            return given->settings[i].value;
        }
    }
    return NULL;
}

static faro_status_t set_default(options_t *options, const char *name, const char *value)
{
    return options_setting(options, name) != NULL ? FARO_OK
                                                  : faro_cli_set(&options->cli, name, value);
}

static faro_status_t set_parameters(options_t *options)
{
    if (options->command == COMMAND_SCALE) {
        return set_default(options, "comm", "self");
    }
    if (options->command == COMMAND_SPILL) {
        /* The plain file must lie in the same folder, so the choice is not left to Faro. */
        const char *folder = getenv("TMPDIR");
        faro_status_t status = set_default(options, "spill_dir",
                                           folder != NULL && *folder != '\0' ? folder : "/var/tmp");
        return status == FARO_OK ? set_default(options, "memory_limit", "64M") : status;
    }
    return FARO_OK;
}

faro_status_t options_parse(int argc, char **argv, options_t *options)
{
    const char *first = argc > 1 ? argv[1] : "-";
    const size_t command = find_name(command_names, NUM_COMMANDS, first, strlen(first));
    const bool has_command = command < NUM_COMMANDS;
    *options = defaults[has_command ? command : COMMAND_SHUFFLE];
    options->command = has_command ? (command_t)command : COMMAND_SHUFFLE;
    options->cli = (faro_cli_t)FARO_CLI_INIT;

    unsigned given = 0;
    optind = has_command ? 2 : 1;
    for (int code; (code = next_option(argc, argv)) != -1;) {
        faro_status_t status = take_option(code, argc, argv, options);
        if (status != FARO_OK) {
            return status;
        }
        given |= code >= FARO_CLI_FIRST_FREE ? 1U << (code - FARO_CLI_FIRST_FREE) : 0;
    }
    if (options->help || options->version) {
        return FARO_OK;
    }
    if (!has_command) {
        return faro_fail(FARO_ERR_INVALID,
                         "begin with a command: shuffle, items, engine, scale, spill or writers");
    }
    if (optind < argc) {
        return faro_fail(FARO_ERR_INVALID, "unexpected argument '%s'", argv[optind]);
    }
    faro_status_t status = check_together(options, given);
    return status == FARO_OK ? set_parameters(options) : status;
}
