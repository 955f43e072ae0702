/* The toy framework, and the files and streams around it. */
#include "tests/mca/base/fixture.h"

#include "opal/util/error.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static _Thread_local struct {
    faro_services_t services;
    faro_mca_t *mca;
    faro_plugin_t *first;
    char accepted[FARO_FAILURE_SIZE];
    char journal[FARO_FAILURE_SIZE];
} toy;

static int saved_stderr;

static const char *missing_slot(const void *ops)
{
    return ((const toy_ops_t *)ops)->required == NULL ? "required" : NULL;
}

const faro_framework_t toy_framework = {
    .name = "toy",
    .major = TOY_MAJOR,
    .minor = TOY_MINOR,
    .ops_size = sizeof(toy_ops_t),
    .min_ops_size = offsetof(toy_ops_t, optional),
    .missing_slot = missing_slot,
    .params = (const faro_param_t[]){{.name = "toy_base_width", .default_value = "7"}, {0}},
    .config_size = sizeof(int64_t),
};

void toy_record(const char *event, const faro_plugin_t *plugin)
{
    faro_text_append(toy.journal, sizeof toy.journal, "%s %s;", event, faro_plugin_name(plugin));
}

const char *toy_journal(void)
{
    return toy.journal;
}

void toy_write(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    ASSERT(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

void toy_copy(const char *from, const char *to)
{
    const int source = open(from, O_RDONLY);
    const int target = open(to, O_WRONLY | O_CREAT | O_TRUNC, S_IRWXU);
    ASSERT_MSG(source >= 0 && target >= 0, "cannot copy %s to %s", from, to);
    const ssize_t copied = sendfile(target, source, NULL, INT_MAX);
    ASSERT(copied >= 0 && close(source) == 0 && close(target) == 0);
}

void toy_set_up(const char *names)
{
    const char *folder = test_directory();
    ASSERT(chdir(folder) == 0 && setenv("HOME", folder, 1) == 0);
    ASSERT(setenv("FARO_MCA_mca_base_component_path", folder, 1) == 0);
    /* $FARO_TEST_PARAMS may have set parameters of the core, which a toy mca does not know. */
    for (char **entry = environ; *entry != NULL;) {
        char name[NAME_MAX];
        (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        if (strstr(name, "FARO_MCA_") == name && strstr(name, "component_path") == NULL) {
            ASSERT(unsetenv(name) == 0);
            entry = environ;
        } else {
            entry++;
        }
    }
    while (*names != '\0') {
        const size_t length = strcspn(names, " ");
        char file[NAME_MAX];
        (void)snprintf(file, sizeof file, "mca_toy_%.*s.so", (int)length, names);
        toy_copy(TOY_LIBRARY, file);
        names += length + strspn(names + length, " ");
    }
}

void toy_destroy(void)
{
    faro_mca_destroy(toy.mca);
    toy.mca = NULL;
}

faro_status_t toy_create(const faro_setting_t *settings)
{
    static const faro_framework_t *const frameworks[] = {&toy_framework, NULL};
    toy_destroy();
    memset(&toy, 0, sizeof toy);
    toy.services.rank = -1;
    const faro_options_t options = test_options(settings);
    return faro_mca_create(&toy.services, &options, frameworks, &toy.mca);
}

faro_mca_t *toy_mca(void)
{
    return toy.mca;
}

faro_status_t toy_select(const faro_setting_t *settings)
{
    ASSERT_OK(toy_create(settings));
    faro_plugin_t *const *plugins;
    size_t count;
    const faro_status_t status = faro_mca_select(toy.mca, &toy_framework, &plugins, &count);
    if (status != FARO_OK) {
        return status;
    }
    for (size_t i = 0; i < count; i++) {
        faro_text_append(toy.accepted, sizeof toy.accepted, "%s%s", i > 0 ? " " : "",
                         faro_plugin_name(plugins[i]));
    }
    toy.first = plugins[0];
    faro_plugin_selected(toy.first);
    return FARO_OK;
}

const char *toy_accepted(void)
{
    return toy.accepted;
}

faro_plugin_t *toy_first(void)
{
    return toy.first;
}

void toy_capture(void)
{
    const int file = open("stderr", O_RDWR | O_CREAT | O_TRUNC, S_IRWXU);
    saved_stderr = dup(STDERR_FILENO);
    ASSERT(file >= 0 && saved_stderr >= 0 && dup2(file, STDERR_FILENO) >= 0 && close(file) == 0);
}

const char *toy_captured(void)
{
    static char text[2 * FARO_ERROR_SIZE];
    const ssize_t size = pread(STDERR_FILENO, text, sizeof text - 1, 0);
    ASSERT(dup2(saved_stderr, STDERR_FILENO) >= 0 && close(saved_stderr) == 0 && size >= 0);
    text[size] = '\0';
    return text;
}

const char *toy_warnings(size_t lines)
{
    toy_capture();
    faro_mca_print_warnings(toy.mca);
    const char *text = toy_captured();
    size_t count = 0;
    for (const char *c = text; *c != '\0'; c++) {
        count += *c == '\n';
    }
    ASSERT_MSG(count == lines, "expected %zu warnings, but got:\n%s", lines, text);
    return text;
}
