/* The command line. */
#include "options.h"

#include "tools/faro_shuffle/csv/key.h"
#include "tools/faro_shuffle/csv/records.h"

#include <faro/bootstrap.h>

#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum { MAX_PARTITIONS = 1 << 24, MAX_THREADS = 1024, DEFAULT_MAX_RECORD = 64 << 20 };

enum {
    OPTION_ENCODING = FARO_CLI_FIRST_FREE,
    OPTION_ESCAPE,
    OPTION_FORMAT,
    OPTION_HEADER,
    OPTION_KEEP_SPACES,
    OPTION_MAX_RECORD,
    OPTION_NO_HEADER,
    OPTION_OVERWRITE,
    OPTION_QUOTE,
    OPTION_RAGGED,
    OPTION_RAW,
    OPTION_ROUND,
    OPTION_SKIP,
    OPTION_SYNC
};

static const struct option long_options[] = {
    FARO_CLI_OPTIONS,
    {"delimiter", required_argument, NULL, 'd'},
    {"encoding", required_argument, NULL, OPTION_ENCODING},
    {"escape", required_argument, NULL, OPTION_ESCAPE},
    {"format", required_argument, NULL, OPTION_FORMAT},
    {"header", no_argument, NULL, OPTION_HEADER},
    {"help", no_argument, NULL, 'h'},
    {"keep-spaces", no_argument, NULL, OPTION_KEEP_SPACES},
    {"key", required_argument, NULL, 'k'},
    {"max-record", required_argument, NULL, OPTION_MAX_RECORD},
    {"no-header", no_argument, NULL, OPTION_NO_HEADER},
    {"output", required_argument, NULL, 'o'},
    {"overwrite", no_argument, NULL, OPTION_OVERWRITE},
    {"partitions", required_argument, NULL, 'p'},
    {"quiet", no_argument, NULL, 'q'},
    {"quote", required_argument, NULL, OPTION_QUOTE},
    {"ragged", no_argument, NULL, OPTION_RAGGED},
    {"raw", no_argument, NULL, OPTION_RAW},
    {"round", required_argument, NULL, OPTION_ROUND},
    {"skip", required_argument, NULL, OPTION_SKIP},
    {"sync", no_argument, NULL, OPTION_SYNC},
    {"threads", required_argument, NULL, 'j'},
    {0}};

static const char help[] =
    "Usage: [mpirun -n N] faro_shuffle -k KEY -p PARTITIONS -o DIR [OPTION]... INPUT...\n"
    "\n"
    "Repartitions files by key: a record goes to DIR/part-NNNNN.csv, where NNNNN is\n"
    "XXH3_64bits(key) % PARTITIONS. Records keep their bytes and their order.\n"
    "An INPUT is a file, a folder, or - for standard input; it may be compressed\n"
    "with gzip, zstd, xz, bzip2 or lz4.\n"
    "\n"
    "  -k, --key KEY          column names or numbers from 1, separated by commas\n"
    "  -p, --partitions N     how many parts to write\n"
    "  -o, --output DIR       where to write them; _SUCCESS comes last\n"
    "      --overwrite        replace the parts in DIR, once the new ones are complete\n"
    "      --sync             make the parts durable before _SUCCESS, as replacing does\n"
    "\n"
    "      --format FORMAT    csv (the default); lines, where the line is the key; or\n"
    "                         fixed:N, records of N bytes with -k FIRST-LAST, from 1\n"
    "  -d, --delimiter CHAR   by default comma, semicolon, tab, bar or control-A\n"
    "      --quote CHAR|none  what encloses a field (default \")\n"
    "      --escape CHAR      what makes the next byte data, such as '\\'\n"
    "      --ragged           accept rows of any width, and text after a closing quote\n"
    "      --keep-spaces      a space after each delimiter is part of the next field\n"
    "      --header           the first row is the header, even if it holds numbers\n"
    "      --no-header        the first row is a record\n"
    "      --skip LINES       drop this many lines from each input, and detect no titles\n"
    "      --max-record SIZE  refuse a longer record (default 64M)\n"
    "      --encoding NAME    convert the text to UTF-8; iconv -l lists the names\n"
    "      --raw              do not look at the first bytes for a format or an encoding\n"
    "\n"
    "  -j, --threads N        ranks to run with no launcher (default: one for each core)\n"
    "      --round SIZE       what a rank reads between writes, on average (8M and up)\n"
    "      --mca NAME VALUE   set a parameter, such as memory_limit; see faro_info --all\n"
    "  -q, --quiet            no progress bar and no summary\n"
    "  -h, --help\n"
    "      --version\n"
    "\n"
    "Examples:\n"
    "  faro_shuffle -k customer -p 16 -o by_customer orders.csv\n"
    "  faro_shuffle -k country,city -p 256 -o out --mca memory_limit 2G exports/\n"
    "  cut -f3 log.tsv | faro_shuffle --format lines -p 8 -o out -\n"
    "  mpirun -n 32 faro_shuffle --format fixed:100 -k 1-10 -p 1024 -o out records.bin\n";

static faro_status_t take_size(const char *option, const char *value, size_t *size)
{
    if (faro_parse_size(value, size) == FARO_OK && *size > 0 && *size <= MAX_RECORD_SIZE) {
        return FARO_OK;
    }
    return faro_fail(FARO_ERR_INVALID,
                     "%s takes a size such as 4096, 512K or 1.5M, up to 2G, not '%s'", option,
                     value);
}

/* A name for a byte that is hard to type. */
typedef struct spelling {
    const char *name;
    char byte;
} spelling_t;

static const spelling_t delimiters[] = {
    {"comma", ','}, {"semicolon", ';'}, {"tab", '\t'},       {"\\t", '\t'},
    {"bar", '|'},   {"space", ' '},     {"control-a", '\1'}, {0}};
static const spelling_t none[] = {{"none", '\0'}, {0}};

static faro_status_t take_byte(const char *option, const spelling_t *spellings, const char *value,
                               char *byte)
{
    for (const spelling_t *each = spellings; each->name != NULL; each++) {
        if (strcasecmp(value, each->name) == 0) {
            *byte = each->byte;
            return FARO_OK;
        }
    }
    if (strlen(value) != 1 || csv_is_line_end(value[0]) || (spellings == none && value[0] == ' ')) {
        return faro_fail(
            FARO_ERR_INVALID, "%s takes one byte that is no %s, not '%s'", option,
            spellings == none
                ? "space or line end, or none"
                : "line end, or one of comma, semicolon, tab, bar, space and control-a",
            value);
    }
    *byte = value[0];
    return FARO_OK;
}

static faro_status_t take_encoding(const char *value, options_t *options)
{
    iconv_t converter = iconv_open("UTF-8", value);
    if ((intptr_t)converter == -1) {
        return faro_fail(FARO_ERR_INVALID, "there is no encoding '%s'; iconv -l lists them", value);
    }
    (void)iconv_close(converter);
    options->encoding = value;
    return FARO_OK;
}

/* What has to wait until all options are known. */
typedef struct pending {
    const char *format;
    /* The last option that only CSV takes. */
    const char *for_csv;
} pending_t;

static faro_status_t take_header(header_hint_t header, head_hints_t *hints)
{
    if (hints->header != HEADER_LIKELY && hints->header != header) {
        return faro_fail(FARO_ERR_INVALID, "give --header or --no-header, not both");
    }
    hints->header = header;
    return FARO_OK;
}

static faro_status_t take_option(int option, const char *value, options_t *options,
                                 pending_t *pending)
{
    faro_status_t status = FARO_OK;
    format_t *format = &options->hints.format;
    csv_dialect_t *dialect = &format->layout.dialect;
    uint64_t number = 0;
    switch (option) {
    case 'd':
        pending->for_csv = "-d";
        return take_byte("-d", delimiters, value, &dialect->delimiter);
    case OPTION_QUOTE:
        pending->for_csv = "--quote";
        format->quote_is_known = true;
        return take_byte("--quote", none, value, &dialect->quote);
    case OPTION_ESCAPE:
        pending->for_csv = "--escape";
        return take_byte("--escape", none, value, &dialect->escape);
    case OPTION_RAGGED:
        pending->for_csv = "--ragged";
        format->ragged = true;
        break;
    case OPTION_KEEP_SPACES:
        pending->for_csv = "--keep-spaces";
        dialect->spaced = false;
        break;
    case OPTION_HEADER:
        pending->for_csv = "--header";
        return take_header(HEADER_PRESENT, &options->hints);
    case OPTION_NO_HEADER:
        return take_header(HEADER_ABSENT, &options->hints);
    case OPTION_ENCODING:
        return take_encoding(value, options);
    case 'j':
        status = faro_cli_number("-j", value, 1, MAX_THREADS, &number);
        options->threads = (int)number;
        break;
    case 'k':
        if (options->hints.key != NULL) {
            return faro_fail(FARO_ERR_INVALID, "give -k once, with commas between its columns");
        }
        options->hints.key = value;
        return key_check(value);
    case 'o':
        options->output = value;
        break;
    case 'p':
        status = faro_cli_number("-p", value, 1, MAX_PARTITIONS, &number);
        options->partitions = (uint32_t)number;
        break;
    case 'q':
        options->quiet = true;
        break;
    case OPTION_FORMAT:
        pending->format = value;
        break;
    case OPTION_MAX_RECORD:
        return take_size("--max-record", value, &format->record_size);
    case OPTION_ROUND:
        return take_size("--round", value, &options->round_size);
    case OPTION_OVERWRITE:
        options->overwrite = true;
        break;
    case OPTION_RAW:
        options->raw = true;
        break;
    case OPTION_SKIP:
        return faro_cli_number("--skip", value, 0, UINT32_MAX, &options->hints.skip);
    case OPTION_SYNC:
        options->sync = true;
        break;
    }
    return status;
}

static faro_status_t settle_csv(head_hints_t *hints)
{
    csv_dialect_t *dialect = &hints->format.layout.dialect;
    if (hints->key == NULL) {
        return faro_fail(FARO_ERR_INVALID, "-k KEY is missing: the columns to partition by");
    }
    /* A quote always escapes a quote. */
    if (dialect->escape == dialect->quote) {
        dialect->escape = '\0';
    }
    if (dialect->delimiter != '\0' &&
        (dialect->delimiter == dialect->quote || dialect->delimiter == dialect->escape)) {
        return faro_fail(FARO_ERR_INVALID, "the delimiter cannot be the quote or the escape");
    }
    return hints->header == HEADER_ABSENT ? key_from_numbers(hints->key, &hints->format) : FARO_OK;
}

static faro_status_t settle_lines(options_t *options)
{
    const char *key = options->hints.key;
    if (key != NULL && strcmp(key, "1") != 0) {
        return faro_fail(FARO_ERR_INVALID,
                         "with --format lines the whole line is the key: drop -k");
    }
    return key_from_numbers("1", &options->hints.format);
}

static faro_status_t settle_fixed(const char *size, options_t *options)
{
    format_t *format = &options->hints.format;
    uint64_t number;
    const faro_status_t status =
        faro_cli_number("--format fixed:N", size, 1, MAX_RECORD_SIZE, &number);
    if (status != FARO_OK) {
        return status;
    }
    if (options->hints.skip != HEAD_DETECT_TITLES || options->encoding != NULL) {
        return faro_fail(FARO_ERR_INVALID,
                         "fixed records are not text: drop --skip and --encoding");
    }
    format->record_size = (size_t)number;
    format->key[format->num_key_parts++] = (key_part_t){0, format->record_size};
    return options->hints.key != NULL ? key_from_numbers(options->hints.key, format) : FARO_OK;
}

static faro_status_t settle_format(const pending_t *pending, options_t *options)
{
    const faro_text_t fixed = faro_text_of("fixed:");
    if (strcmp(pending->format, "csv") == 0) {
        return settle_csv(&options->hints);
    }
    if (pending->for_csv != NULL) {
        return faro_fail(FARO_ERR_INVALID, "%s is only for --format csv", pending->for_csv);
    }
    options->hints.header = HEADER_ABSENT;
    options->hints.format.layout =
        (layout_t){{.delimiter = CSV_NO_FIELDS}, .columns = 1, .width = 1};
    if (strcmp(pending->format, "lines") == 0) {
        options->hints.format.kind = FORMAT_LINES;
        return settle_lines(options);
    }
    if (faro_text_starts_with(faro_text_of(pending->format), fixed)) {
        options->hints.format.kind = FORMAT_FIXED;
        return settle_fixed(pending->format + fixed.size, options);
    }
    return faro_fail(FARO_ERR_INVALID, "--format takes csv, lines or fixed:N, not '%s'",
                     pending->format);
}

static faro_status_t settle(const pending_t *pending, options_t *options)
{
    const faro_status_t status = settle_format(pending, options);
    if (status != FARO_OK) {
        return status;
    }
    if (options->partitions == 0) {
        return faro_fail(FARO_ERR_INVALID, "-p PARTITIONS is missing: how many parts to write");
    }
    if (options->output == NULL || options->output[0] == '\0') {
        return faro_fail(FARO_ERR_INVALID, "-o DIR is missing: the folder to write them to");
    }
    if (options->num_inputs == 0) {
        return faro_fail(FARO_ERR_INVALID,
                         "no INPUT is given: name files or folders, or - for standard input");
    }
    return FARO_OK;
}

/* The ranks have not met yet, so the launcher's word for which is the first has to do. */
static bool is_first_rank(void)
{
    faro_launcher_t launcher;
    return !faro_launcher_detect(&launcher) || launcher.rank <= 0;
}

/* Another rank's exit would make the launcher kill the first before it has spoken. So the others
 * wait for the launcher, and speak only if the mistake turns out to be theirs alone. */
static int refuse(void)
{
    enum { PATIENCE_SECONDS = 5 };
    if (!is_first_rank()) {
        (void)sleep(PATIENCE_SECONDS);
    }
    return faro_cli_refuse("faro_shuffle");
}

bool options_parse(int argc, char **argv, options_t *options, int *exit_status)
{
    *options = (options_t){.cli = FARO_CLI_INIT,
                           .hints = {.format = {.layout.dialect = {.quote = '"', .spaced = true},
                                                .record_size = DEFAULT_MAX_RECORD},
                                     .skip = HEAD_DETECT_TITLES}};
    pending_t pending = {.format = "csv"};
    faro_status_t status = FARO_OK;
    for (int option; status == FARO_OK && (option = getopt_long(argc, argv, ":d:hj:k:o:p:q",
                                                                long_options, NULL)) != -1;) {
        if (option == 'h') {
            (void)fputs(help, stdout);
            *exit_status = faro_cli_flush_output("faro_shuffle");
            return false;
        }
        if (option == FARO_CLI_VERSION) {
            *exit_status = faro_cli_print_version("faro_shuffle");
            return false;
        }
        if (option == '?' || option == ':') {
            status = faro_cli_mistake(option, argv, long_options);
        } else if (option == FARO_CLI_MCA) {
            status = faro_cli_take_mca(&options->cli, argc, argv);
        } else {
            status = take_option(option, optarg, options, &pending);
        }
    }
    if (status == FARO_OK) {
        options->inputs = argv + optind;
        options->num_inputs = (size_t)(argc - optind);
        status = settle(&pending, options);
    }
    *exit_status = status == FARO_OK ? EXIT_SUCCESS : refuse();
    return status == FARO_OK;
}
