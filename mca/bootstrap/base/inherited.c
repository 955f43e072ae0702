/*
 * A launcher's variables pass through a wrapper script to the rank, and from the rank to whatever
 * it starts. The rank is the first process in that line to join the job. Its descendants know it by
 *
 *   - a variable that faro_init leaves for them, or
 *   - an ancestor's connection to the launcher's PMIx server, where the rank uses only MPI or has
 *     passed on a copy of its first environment.
 */
#include "mca/bootstrap/base/inherited.h"

#include <faro/text.h>

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* It holds "PROCESS-ID PMI-SOCKET LAUNCH". */
static const char mark_variable[] = "FARO_RANK_PROCESS";

enum { LAUNCH_SIZE = 512, PATH_SIZE = 64 };

typedef enum holder { NOBODY, THIS_PROCESS, ANOTHER_PROCESS } holder_t;

/* A rank may start a launcher, whose ranks then inherit the mark. These variables differ there. */
static void describe_launch(char text[LAUNCH_SIZE])
{
    static const char *const variables[] = {"SLURM_JOB_ID", "SLURM_STEP_ID", "PMI_RANK",
                                            "PMI_ID",       "PMI_FD",        "PMI_PORT",
                                            "PMIX_RANK",    "PMIX_NAMESPACE"};
    text[0] = '\0';
    for (size_t i = 0; i < sizeof variables / sizeof variables[0]; i++) {
        const char *value = getenv(variables[i]);
        const size_t used = strlen(text);
        (void)snprintf(text + used, LAUNCH_SIZE - used, "/%s", value != NULL ? value : "");
    }
}

/* Two launches of Hydra may differ in nothing but the socket behind PMI_FD. 0 if there is none. */
static unsigned long pmi_socket_inode(void)
{
    const char *fd = getenv("PMI_FD");
    struct stat about;
    return fd != NULL && fstat((int)strtol(fd, NULL, 10), &about) == 0 && S_ISSOCK(about.st_mode)
               ? about.st_ino
               : 0;
}

static holder_t read_mark(void)
{
    const char *mark = getenv(mark_variable);
    if (mark == NULL) {
        return NOBODY;
    }
    char *rest;
    const long process = strtol(mark, &rest, 10);
    const unsigned long marked_inode = strtoul(rest, &rest, 10);
    const unsigned long inode = pmi_socket_inode();
    char launch[LAUNCH_SIZE];
    describe_launch(launch);
    if (*rest != ' ' || strcmp(rest + 1, launch) != 0 || (inode != 0 && inode != marked_inode)) {
        return NOBODY;
    }
    return process == getpid() ? THIS_PROCESS : ANOTHER_PROCESS;
}

faro_status_t faro_rank_take(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int error = 0;
    (void)pthread_mutex_lock(&lock);
    if (read_mark() == NOBODY) {
        char launch[LAUNCH_SIZE];
        char mark[LAUNCH_SIZE + 64];
        describe_launch(launch);
        (void)snprintf(mark, sizeof mark, "%d %lu %s", getpid(), pmi_socket_inode(), launch);
        error = setenv(mark_variable, mark, 1) == 0 ? 0 : errno;
    }
    (void)pthread_mutex_unlock(&lock);
    return error == 0 ? FARO_OK : faro_fail_errno(error, "cannot set %s", mark_variable);
}

/* Looking at the ancestors. What /proc does not show counts as not being there. */

typedef bool (*line_fn)(const char *line, void *arg);

/* Whether any of the lines, which end with `separator`, of a file of the process matches. */
static bool find_line(pid_t process, const char *name, char separator, line_fn matches, void *arg)
{
    char path[PATH_SIZE];
    (void)snprintf(path, sizeof path, "/proc/%d/%s", process, name);
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return false;
    }
    char *line = NULL;
    size_t capacity = 0;
    bool is_found = false;
    while (!is_found && getdelim(&line, &capacity, separator, file) > 0) {
        is_found = matches(line, arg);
    }
    free(line);
    (void)fclose(file);
    return is_found;
}

static bool is_equal(const char *line, void *text)
{
    return strcmp(line, text) == 0;
}

static bool read_parent(const char *line, void *parent)
{
    static const faro_text_t label = FARO_TEXT_LITERAL("PPid:");
    if (!faro_text_starts_with(faro_text_of(line), label)) {
        return false;
    }
    *(pid_t *)parent = (pid_t)strtol(line + label.size, NULL, 10);
    return true;
}

/* With an `inode` of 0, any socket will do. */
static bool holds_socket(pid_t process, unsigned long inode)
{
    static const faro_text_t prefix = FARO_TEXT_LITERAL("socket:[");
    char path[PATH_SIZE];
    (void)snprintf(path, sizeof path, "/proc/%d/fd", process);
    DIR *folder = opendir(path);
    if (folder == NULL) {
        return false;
    }
    bool is_found = false;
    for (const struct dirent *entry; !is_found && (entry = readdir(folder)) != NULL;) {
        char target[PATH_SIZE] = "";
        is_found = readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0 &&
                   faro_text_starts_with(faro_text_of(target), prefix) &&
                   (inode == 0 || strtoul(target + prefix.size, NULL, 10) == inode);
    }
    (void)closedir(folder);
    return is_found;
}

typedef struct client {
    pid_t process;
    unsigned long server_port;
} client_t;

/* A line of /proc/net/tcp. */
static bool is_connection_of(const char *line, void *arg)
{
    const client_t *client = arg;
    char port[8];
    char inode[24];
    return sscanf(line, "%*s %*s %*[^:]:%7s %*s %*s %*s %*s %*s %*s %23s", port, inode) == 2 &&
           strtoul(port, NULL, 16) == client->server_port && strcmp(inode, "0") != 0 &&
           holds_socket(client->process, strtoul(inode, NULL, 10));
}

static bool has_ancestor_in_job(void)
{
    const char *server = getenv("PMIX_SERVER_URI2");
    const char *port = server != NULL ? strrchr(server, ':') : NULL;
    if (port == NULL) {
        return false;
    }
    char variable[LAUNCH_SIZE];
    (void)snprintf(variable, sizeof variable, "PMIX_SERVER_URI2=%s", server);
    client_t client = {getppid(), strtoul(port + 1, NULL, 10)};
    /* The launcher's own process, which is mostly the parent, did not start with the variable. */
    while (find_line(client.process, "environ", '\0', is_equal, variable)) {
        if (holds_socket(client.process, 0) &&
            find_line(client.process, "net/tcp", '\n', is_connection_of, &client)) {
            return true;
        }
        if (!find_line(client.process, "status", '\n', read_parent, &client.process)) {
            break;
        }
    }
    return false;
}

bool faro_rank_is_taken_by_another(void)
{
    const holder_t holder = read_mark();
    return holder == NOBODY ? has_ancestor_in_job() : holder == ANOTHER_PROCESS;
}
