/* Output for people: a label set against the right of one column, and text in a second. */
#include "tools/faro_info/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { LABEL_WIDTH = 22, TEXT_COLUMN = LABEL_WIDTH + 2, TEXT_WIDTH = 56, LABEL_SIZE = 320 };

static void put(const char *text)
{
    faro_info_put(text, strlen(text));
}

static void print_label(const char *first, const char *separator, const char *second)
{
    char label[LABEL_SIZE];
    (void)snprintf(label, sizeof label, "%s%s%s", first, separator, second);
    const size_t length = strlen(label);
    printf("%*s", length < LABEL_WIDTH ? (int)(LABEL_WIDTH - length) : 0, "");
    put(label);
    printf(": ");
}

/* A line of the second column that is not broken, so that it can be copied and searched for. */
static void print_line(const char *lead, const char *text)
{
    printf("%*s%s", TEXT_COLUMN, "", lead);
    put(text);
    putchar('\n');
}

static void print_paragraph(const char *text)
{
    while (*text != '\0') {
        size_t end = strcspn(text, " ");
        while (text[end] == ' ' && end + 1 + strcspn(text + end + 1, " ") <= TEXT_WIDTH) {
            end += 1 + strcspn(text + end + 1, " ");
        }
        printf("%*s", TEXT_COLUMN, "");
        faro_info_put(text, end);
        putchar('\n');
        text += end + strspn(text + end, " ");
    }
}

static void print_version(const char *version)
{
    print_label("Faro", "", "");
    printf("%s\n", version);
}

static void print_framework(const faro_info_framework_t *framework)
{
    putchar('\n');
    print_label("Framework", " ", framework->name);
    printf("version %" PRIu32 ".%" PRIu32 "\n", framework->major, framework->minor);
    print_paragraph(framework->description);
}

static void print_component(const faro_info_component_t *component)
{
    print_label(component->framework, "/", component->name);
    if (component->problem != NULL) {
        put(component->problem);
        putchar('\n');
        return;
    }
    printf("priority %d, version ", component->priority);
    put(component->version[0] != '\0' ? component->version : "unknown");
    printf(" (MCA %" PRIu32 ".%" PRIu32 ", API %" PRIu32 ".%" PRIu32 ")\n", component->mca_major,
           component->mca_minor, component->framework_major, component->framework_minor);
    if (component->excluded) {
        print_line("left out by the parameter ", component->framework);
    }
    if (component->declines != NULL) {
        print_line("declines on this host: ", component->declines);
    }
    print_paragraph(component->description);
    print_line("", component->path);
}

static void print_param(const faro_info_param_t *param)
{
    putchar('\n');
    print_label(param->framework, "/", param->component);
    put(param->name);
    printf(" = \"");
    put(param->value);
    printf("\" (source: ");
    put(param->source);
    printf(", level %d)\n", param->level);
    print_paragraph(param->help);
    if (param->type != FARO_PARAM_STRING) {
        print_line("Allowed: ", param->allowed);
    }
    if (strcmp(param->value, param->default_value) != 0) {
        print_line("Default: ", param->default_value[0] != '\0' ? param->default_value : "empty");
    }
}

const faro_info_format_t faro_info_pretty = {print_version, print_framework, print_component,
                                             print_param};
