/* Reading the kernel's tables of "key: value" lines. */
#include "tools/faro_bench/proc.h"

#include <stdio.h>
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
