/* Reading the kernel's tables of "key: value" lines. */
#include "tools/faro_bench/proc.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *proc_lookup(const char *path, const char *key, char line[PROC_LINE])
{
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return NULL;
    }
    const char *value = NULL;
    while (value == NULL && fgets(line, PROC_LINE, file) != NULL) {
        line[strcspn(line, "\n")] = '\0';
        const char *colon = strchr(line, ':');
        if (colon != NULL && strncmp(line, key, strlen(key)) == 0) {
            value = colon + 1 + strspn(colon + 1, " \t");
        }
    }
    (void)fclose(file);
    return value;
}

double proc_own_size(const char *key)
{
    char line[PROC_LINE];
    const char *kib = proc_lookup("/proc/self/status", key, line);
    return kib != NULL ? strtod(kib, NULL) * 1024 : NAN;
}

void proc_forget_peak(void)
{
    FILE *file = fopen("/proc/self/clear_refs", "we");
    if (file != NULL) {
        fputs("5", file);
        (void)fclose(file);
    }
}
