/* Output for scripts: one fact on each line, after a key of fields that end with colons. */
#include "tools/common/basics.h"
#include "tools/faro_info/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { NUMBER_SIZE = 32 };

void faro_info_put(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        const unsigned char c = (unsigned char)text[i];
        if (c == '\\') {
            printf("\\\\");
        } else if (c < ' ' || c == 0x7F) {
            printf("\\x%02x", c);
        } else {
            putchar(c);
        }
    }
}

/* `key` ends with NULL. */
static void print_fact(const char *const *key, const char *field, const char *value)
{
    for (; *key != NULL; key++) {
        faro_info_put(*key, strlen(*key));
        putchar(':');
    }
    printf("%s:", field);
    faro_info_put(value, strlen(value));
    putchar('\n');
}

static void print_number(const char *const *key, const char *field, int number)
{
    char text[NUMBER_SIZE];
    (void)snprintf(text, sizeof text, "%d", number);
    print_fact(key, field, text);
}

static void print_abi(const char *const *key, const char *field, uint32_t major, uint32_t minor)
{
    char text[NUMBER_SIZE];
    (void)snprintf(text, sizeof text, "%" PRIu32 ".%" PRIu32, major, minor);
    print_fact(key, field, text);
}

static void print_version(const char *version)
{
    print_fact((const char *const[]){"faro", NULL}, "version", version);
}

static void print_framework(const faro_info_framework_t *framework)
{
    const char *const key[] = {"framework", framework->name, NULL};
    print_abi(key, "version", framework->major, framework->minor);
    print_fact(key, "description", framework->description);
}

static void print_component(const faro_info_component_t *component)
{
    const char *const key[] = {"mca", component->framework, component->name, NULL};
    print_fact(key, "path", component->path);
    print_number(key, "excluded", component->excluded);
    if (component->problem != NULL) {
        print_fact(key, "error", component->problem);
        return;
    }
    print_abi(key, "version:mca", component->mca_major, component->mca_minor);
    print_abi(key, "version:api", component->framework_major, component->framework_minor);
    print_fact(key, "version:component", component->version);
    print_number(key, "priority", component->priority);
    if (component->declines != NULL) {
        print_fact(key, "declines", component->declines);
    }
    print_fact(key, "description", component->description);
}

static void print_param(const faro_info_param_t *param)
{
    static const char *const types[] = {[FARO_PARAM_INT] = "int",
                                        [FARO_PARAM_SIZE] = "size",
                                        [FARO_PARAM_BOOL] = "bool",
                                        [FARO_PARAM_ENUM] = "enum",
                                        [FARO_PARAM_STRING] = "string"};
    const size_t type = param->type;
    const char *const key[] = {"mca",   param->framework, param->component,
                               "param", param->name,      NULL};
    print_fact(key, "value", param->value);
    print_fact(key, "source", param->source);
    print_fact(key, "default", param->default_value);
    print_number(key, "level", param->level);
    print_fact(key, "type", type < COUNT_OF(types) ? types[type] : "unknown");
    print_fact(key, "allowed", param->allowed);
    print_fact(key, "help", param->help);
}

const faro_info_format_t faro_info_parsable = {print_version, print_framework, print_component,
                                               print_param};
