/* faro_info: reads the command line, and chooses what to print. */
#include "tools/common/cli.h"
#include "tools/faro_info/format.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TOOL "faro_info"

enum { MAX_LEVEL = 9, MAX_TOPICS = 32, KEEP_GOING = -1 };

static const char usage[] =
    "Usage: " TOOL " [OPTION]...\n"
    "Lists Faro's components, and its parameters with their values and sources.\n"
    "\n"
    "  -a, --all                      the components, and every parameter\n"
    "      --param FRAMEWORK NAMES    the parameters of some components, separated by commas.\n"
    "                                 Either may be 'all'. A framework's own are under 'base'.\n"
    "  -l, --level N                  only parameters up to level N: 1 to 3 are for users,\n"
    "                                 4 to 6 for tuners, 7 to 9 for developers (default: 9)\n"
    "      --parsable                 one fact on each line, for scripts\n"
    "      --mca NAME VALUE           set a parameter, as for the other tools\n"
    "  -h, --help                     print this help\n"
    "  -V, --version                  print the version\n"
    "\n"
    "Examples:\n"
    "  " TOOL "                      what is installed, and why a plugin cannot load\n"
    "  " TOOL " --param comm ucx     the parameters of comm/ucx\n"
    "  " TOOL " --param faro all     those of no framework, such as memory_limit\n"
    "  " TOOL " --all --level 3      those that users may need\n"
    "  " TOOL " --mca mca_base_component_path $PWD:SYSTEM_DEFAULT\n"
    "                                 whether a plugin in this folder loads\n";

/* One --param. */
typedef struct topic {
    const char *framework;
    const char *components;
} topic_t;

typedef struct request {
    faro_cli_t cli;
    const faro_info_format_t *format;
    bool all;
    /* 0 until it is given. */
    uint64_t level;
    size_t num_topics;
    topic_t topics[MAX_TOPICS];
} request_t;

static faro_status_t take_topic(request_t *request, int argc, char **argv)
{
    if (request->num_topics == MAX_TOPICS) {
        return faro_fail(FARO_ERR_LIMIT, "--param is given more than %d times", MAX_TOPICS);
    }
    const bool has_names = optind < argc && argv[optind][0] != '-';
    request->topics[request->num_topics++] = (topic_t){optarg, has_names ? argv[optind++] : "all"};
    return FARO_OK;
}

static int report_failure(void)
{
    (void)fprintf(stderr, TOOL ": %s\n", faro_error_message());
    return EXIT_FAILURE;
}

/* Returns the exit status, or KEEP_GOING. */
static int parse_arguments(int argc, char **argv, request_t *request)
{
    enum { PARAM = FARO_CLI_FIRST_FREE, PARSABLE };
    static const struct option options[] = {FARO_CLI_OPTIONS,
                                            {"all", no_argument, NULL, 'a'},
                                            {"param", required_argument, NULL, PARAM},
                                            {"params", required_argument, NULL, PARAM},
                                            {"level", required_argument, NULL, 'l'},
                                            {"parsable", no_argument, NULL, PARSABLE},
                                            {"parseable", no_argument, NULL, PARSABLE},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    faro_status_t status = FARO_OK;
    int option;
    while (status == FARO_OK && (option = getopt_long(argc, argv, ":al:hV", options, NULL)) != -1) {
        switch (option) {
        case 'a':
            request->all = true;
            break;
        case PARAM:
            status = take_topic(request, argc, argv);
            break;
        case 'l':
            status = faro_cli_number("--level", optarg, 1, MAX_LEVEL, &request->level);
            break;
        case PARSABLE:
            request->format = &faro_info_parsable;
            break;
        case FARO_CLI_MCA:
            status = faro_cli_take_mca(&request->cli, argc, argv);
            break;
        case 'V':
        case FARO_CLI_VERSION:
            return faro_cli_print_version(TOOL);
        case 'h':
            printf("%s", usage);
            return faro_cli_flush_output(TOOL);
        default:
            status = faro_cli_mistake(option, argv, options);
        }
    }
    if (status == FARO_OK && optind < argc) {
        status = faro_fail(FARO_ERR_INVALID, "unexpected argument '%s'", argv[optind]);
    }
    return status == FARO_OK ? KEEP_GOING : faro_cli_refuse(TOOL);
}

/* Whether the first item of a list with commas is `name`, or stands for every name. */
static bool first_is(const char *list, const char *name)
{
    const size_t length = strcspn(list, ",");
    return (length == strlen(name) && strncmp(list, name, length) == 0) ||
           (length == strlen("all") && strncmp(list, "all", length) == 0);
}

/* NULL after the last item. */
static const char *next_item(const char *list)
{
    const char *comma = strchr(list, ',');
    return comma != NULL ? comma + 1 : NULL;
}

static bool in_framework(const topic_t *topic, const char *framework)
{
    return strcmp(topic->framework, "all") == 0 || strcmp(topic->framework, framework) == 0;
}

static bool is_asked_for(const request_t *request, const char *framework, const char *component)
{
    for (size_t i = 0; i < request->num_topics; i++) {
        const topic_t *topic = &request->topics[i];
        for (const char *item = topic->components; item != NULL; item = next_item(item)) {
            if (in_framework(topic, framework) && first_is(item, component)) {
                return true;
            }
        }
    }
    return request->all;
}

/* Whether this is the first parameter of its component, which may have others further on. */
static bool starts_group(const faro_info_t *info, size_t index)
{
    for (size_t i = 0; i < index; i++) {
        if (strcmp(info->params[i]->framework, info->params[index]->framework) == 0 &&
            strcmp(info->params[i]->component, info->params[index]->component) == 0) {
            return false;
        }
    }
    return true;
}

/* A component that cannot be loaded has no parameters, but has a reason. */
static bool check_item(const faro_info_t *info, const topic_t *topic, const char *item)
{
    for (const faro_info_param_t *const *param = info->params; *param != NULL; param++) {
        if (in_framework(topic, (*param)->framework) && first_is(item, (*param)->component)) {
            return true;
        }
    }
    for (const faro_info_component_t *const *each = info->components; *each != NULL; each++) {
        if (in_framework(topic, (*each)->framework) && first_is(item, (*each)->name)) {
            (void)fprintf(stderr, TOOL ": %s\n", (*each)->problem);
            return false;
        }
    }
    (void)fprintf(stderr, TOOL ": there is no %s/%.*s. --param knows:", topic->framework,
                  (int)strcspn(item, ","), item);
    for (size_t i = 0; info->params[i] != NULL; i++) {
        if (starts_group(info, i)) {
            (void)fprintf(stderr, "\n  %s %s", info->params[i]->framework,
                          info->params[i]->component);
        }
    }
    (void)fputc('\n', stderr);
    return false;
}

static bool check_topics(const faro_info_t *info, const request_t *request)
{
    for (size_t i = 0; i < request->num_topics; i++) {
        const topic_t *topic = &request->topics[i];
        for (const char *item = topic->components; item != NULL; item = next_item(item)) {
            if (!check_item(info, topic, item)) {
                return false;
            }
        }
    }
    return true;
}

static void print_components(const faro_info_t *info, const faro_info_format_t *format)
{
    format->version(faro_version());
    for (const faro_info_framework_t *const *framework = info->frameworks; *framework != NULL;
         framework++) {
        format->framework(*framework);
        for (const faro_info_component_t *const *each = info->components; *each != NULL; each++) {
            if (strcmp((*each)->framework, (*framework)->name) == 0) {
                format->component(*each);
            }
        }
    }
}

static int print_report(faro_info_t *info, const request_t *request)
{
    if (!check_topics(info, request)) {
        return EXIT_FAILURE;
    }
    if (request->all || request->num_topics == 0) {
        print_components(info, request->format);
    }
    for (const faro_info_param_t *const *param = info->params; *param != NULL; param++) {
        if ((request->level == 0 || (uint64_t)(*param)->level <= request->level) &&
            is_asked_for(request, (*param)->framework, (*param)->component)) {
            request->format->param(*param);
        }
    }
    const int exit_status = faro_cli_flush_output(TOOL);
    return faro_info_check(info) == FARO_OK ? exit_status : report_failure();
}

static int run(request_t *request)
{
    /* A level alone can only mean that parameters are wanted. */
    request->all |= request->level != 0 && request->num_topics == 0;
    faro_info_t *info;
    if (faro_info_create(&request->cli.options, &info) != FARO_OK) {
        return report_failure();
    }
    const int exit_status = print_report(info, request);
    faro_info_destroy(info);
    return exit_status;
}

int main(int argc, char **argv)
{
    request_t request = {.cli = FARO_CLI_INIT, .format = &faro_info_pretty};
    int exit_status = parse_arguments(argc, argv, &request);
    if (exit_status == KEEP_GOING) {
        exit_status = run(&request);
    }
    faro_cli_release(&request.cli);
    return exit_status;
}
