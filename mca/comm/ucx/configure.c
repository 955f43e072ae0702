/*
 * What Faro changes in UCX's configuration. Tuning leaves alone what the user has set; only keeping
 * single copy out overrides it. An option is given only to a transport that may be there, or UCX
 * would warn of it.
 */
#include "module.h"

#include <faro/text.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <uct/api/uct.h>
#include <unistd.h>

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct settings {
    ucp_config_t *config;
    /* UCX_TLS, UCX_NET_DEVICES and UCX_RNDV_SCHEME, whether from the environment, a file or the
     * default. */
    const char *transports;
    const char *devices;
    const char *scheme;
} settings_t;

static faro_status_t set_option(const settings_t *settings, const char *name, const char *value)
{
    const ucs_status_t code = ucp_config_modify(settings->config, name, value);
    if (code != UCS_OK) {
        return faro_fail(FARO_ERR_TRANSPORT, "UCX %s refuses %s=%s: %s", ucp_get_version_string(),
                         name, value, ucs_status_string(code));
    }
    return FARO_OK;
}

/* In UCX_TLS, a backslash in front keeps a name from being an alias. The suffix ":aux" allows a
 * transport only for making connections, but excludes it altogether. */
static bool lists_transport(const char *list, const char *name, bool excludes)
{
    for (const char *at = list; *at != '\0'; at += strspn(at, ",")) {
        at += *at == '\\';
        if (strcspn(at, excludes ? ",:" : ",") == strlen(name) &&
            strncmp(at, name, strlen(name)) == 0) {
            return true;
        }
        at += strcspn(at, ",");
    }
    return false;
}

/* Whether UCX_TLS allows the transport that goes by any of these names. */
static bool allows(const settings_t *settings, const char *const *names)
{
    const bool excludes = settings->transports[0] == '^';
    const char *list = settings->transports + excludes;
    bool is_listed = faro_ucx_list_has(list, "all");
    for (; *names != NULL; names++) {
        is_listed |= lists_transport(list, *names, excludes);
    }
    return is_listed != excludes;
}

/* What UCX finds on this host. */
typedef struct inventory {
    /* Not if it was built without, or has itself found process_vm_writev forbidden. */
    bool has_single_copy;
    /* Anything but sockets and the kernel's ways to share memory: a network adapter, or a GPU. */
    bool has_devices;
} inventory_t;

/* What cannot be asked counts as being there. */
static inventory_t take_inventory(void)
{
    uct_component_h *components;
    unsigned count;
    if (uct_query_components(&components, &count) != UCS_OK) {
        return (inventory_t){true, true};
    }
    inventory_t found = {false, false};
    for (unsigned i = 0; i < count; i++) {
        uct_component_attr_t about = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME |
                                                    UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
        if (uct_component_query(components[i], &about) != UCS_OK) {
            found.has_devices = true;
        } else if (about.md_resource_count > 0) {
            found.has_single_copy |= strcmp(about.name, "cma") == 0;
            found.has_devices |= !faro_ucx_list_has("self,tcp,posix,sysv,cma", about.name);
        }
    }
    uct_release_component_list(components);
    return found;
}

/* A container's seccomp filter may forbid these calls, and UCX would find out by aborting. */
static bool has_cross_memory_calls(void)
{
    char bytes[2] = {0};
    const struct iovec local = {&bytes[0], 1};
    const struct iovec remote = {&bytes[1], 1};
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == 1 &&
           process_vm_writev(getpid(), &local, 1, &remote, 1, 0) == 1;
}

/* NULL if single copy may be used. */
static const char *reason_against_single_copy(const faro_ucx_t *ucx)
{
    if (!ucx->config.single_copy) {
        return "comm_ucx_single_copy is 0";
    }
    if (ucx->config.survive) {
        return "copying to or from a dead rank would abort this one";
    }
    return has_cross_memory_calls() ? NULL : "process_vm_readv is forbidden";
}

static bool is_on_one_host(const faro_ucx_t *ucx)
{
    faro_launcher_t launcher;
    return faro_launcher_detect(&launcher) && launcher.local_size == ucx->size;
}

/* By default the receiver copies, and the sender must then take each line of a block back from the
 * receiver's cache before it can fill the block again. Between cores that share no cache, that
 * costs as much as the copy. Where the sender copies, its blocks stay its own. The settings hold
 * for every transport, so they are not made where a device or a network could move the data. */
static faro_status_t let_senders_copy(const faro_ucx_t *ucx, const settings_t *settings,
                                      inventory_t found)
{
    if (found.has_devices || !is_on_one_host(ucx) || strcmp(settings->scheme, "auto") != 0 ||
        getenv("UCX_RNDV_SCHEME") != NULL || getenv("UCX_MAX_RNDV_RAILS") != NULL) {
        return FARO_OK;
    }
    /* UCX 1.13 would add TCP as a second rail, and then poll its sockets in every progress call. */
    const faro_status_t status = set_option(settings, "MAX_RNDV_RAILS", "1");
    return status == FARO_OK ? set_option(settings, "RNDV_SCHEME", "put_zcopy") : status;
}

/* A list cannot both name and exclude, so the aliases that cover cma give way to one that does not.
 */
static void print_without_single_copy(const char *list, FILE *stream)
{
    const char *separator = "";
    for (const char *at = list; *at != '\0'; at += strspn(at, ",")) {
        const faro_text_t name = {at, strcspn(at, ",")};
        at += name.size;
        if (faro_text_equal(name, faro_text_of("sm")) ||
            faro_text_equal(name, faro_text_of("shm"))) {
            (void)fprintf(stream, "%smm", separator);
        } else if (!faro_text_equal(name, faro_text_of("cma")) &&
                   !faro_text_equal(name, faro_text_of("\\cma"))) {
            (void)fprintf(stream, "%s%.*s", separator, FARO_TEXT_ARGS(name));
        } else {
            continue;
        }
        separator = ",";
    }
}

static faro_status_t exclude_single_copy(const settings_t *settings)
{
    char *list = NULL;
    size_t size;
    FILE *stream = open_memstream(&list, &size);
    if (stream == NULL) {
        return faro_fail_errno(errno, "cannot write UCX's configuration");
    }
    if (settings->transports[0] == '^') {
        (void)fprintf(stream, "%s,cma", settings->transports);
    } else if (faro_ucx_list_has(settings->transports, "all")) {
        (void)fputs("^cma", stream);
    } else {
        print_without_single_copy(settings->transports, stream);
    }
    const faro_status_t status = fclose(stream) == 0 && list != NULL
                                     ? set_option(settings, "TLS", size > 0 ? list : "self")
                                     : faro_fail_no_memory("UCX's configuration");
    free(list);
    return status;
}

static faro_status_t configure_single_copy(const faro_ucx_t *ucx, const settings_t *settings)
{
    if (!allows(settings, NAMES("sm", "shm", "cma"))) {
        return FARO_OK;
    }
    const inventory_t found = take_inventory();
    if (!found.has_single_copy) {
        return FARO_OK;
    }
    const char *reason = reason_against_single_copy(ucx);
    if (reason == NULL) {
        return let_senders_copy(ucx, settings, found);
    }
    faro_plugin_log(ucx->plugin, FARO_LOG_STEP, "no single copy between ranks: %s", reason);
    return exclude_single_copy(settings);
}

static faro_status_t configure_survival(const settings_t *settings)
{
    if (!allows(settings, NAMES("sm", "shm", "mm", "posix")) &&
        !allows(settings, NAMES("sm", "shm", "mm", "sysv"))) {
        return FARO_OK;
    }
    /* Without this UCX silently gives up shared memory for TCP, */
    const faro_status_t status = set_option(settings, "MM_ERROR_HANDLING", "y");
    if (status != FARO_OK || getenv("UCX_KEEPALIVE_INTERVAL") != NULL) {
        return status;
    }
    /* and there a death shows only by keepalive, every 20 s by default. */
    return set_option(settings, "KEEPALIVE_INTERVAL", "500ms");
}

/* A name with a port, as in mlx5_0:1, is an RDMA device's. A list that excludes leaves others. */
static bool allows_sockets(const settings_t *settings)
{
    for (const char *at = settings->devices; *at != '\0'; at += strspn(at, ",")) {
        const size_t length = strcspn(at, ",");
        if (*at == '^' || memchr(at, ':', length) == NULL) {
            return true;
        }
        at += length;
    }
    return false;
}

/* Before 1.17, UCX takes an option only without its transport's prefix, and gives it to every
 * transport that has one of that name. A release that refuses the option has to do without. */
static void offer_tcp_option(const settings_t *settings, const char *name, const char *value)
{
    unsigned major;
    unsigned minor;
    unsigned release;
    ucp_get_version(&major, &minor, &release);
    const size_t skipped = major == 1 && minor < 17 ? strlen("TCP_") : 0;
    (void)ucp_config_modify(settings->config, name + skipped, value);
}

static void configure_tcp(const settings_t *settings)
{
    if (!allows(settings, NAMES("tcp")) || !allows_sockets(settings)) {
        return;
    }
    /* UCX fetches the events of several sockets at once. If a handler's send then finds one of them
     * dead, UCX closes it, goes on to its stale event, and aborts if it has assertions. */
    if (getenv("UCX_TCP_MAX_POLL") == NULL) {
        offer_tcp_option(settings, "TCP_MAX_POLL", "1");
    }
    /* UCX sends 8 KiB with each system call, though it receives 64. */
    if (getenv("UCX_TCP_TX_SEG_SIZE") == NULL && getenv("UCX_TCP_RX_SEG_SIZE") == NULL) {
        offer_tcp_option(settings, "TCP_TX_SEG_SIZE", "64K");
    }
}

static void take_value(const char *line, const char *prefix, const char **value)
{
    if (strncmp(line, prefix, strlen(prefix)) == 0) {
        *value = line + strlen(prefix);
    }
}

/* UCX has no call that reads an option, so its printed lines are cut up in place. */
static void find_values(char *printed, settings_t *settings)
{
    char *rest;
    for (char *line = strtok_r(printed, "\n", &rest); line != NULL;
         line = strtok_r(NULL, "\n", &rest)) {
        take_value(line, "UCX_TLS=", &settings->transports);
        take_value(line, "UCX_NET_DEVICES=", &settings->devices);
        take_value(line, "UCX_RNDV_SCHEME=", &settings->scheme);
    }
}

faro_status_t faro_ucx_configure(const faro_ucx_t *ucx, ucp_config_t *config)
{
    char *printed = NULL;
    size_t size;
    FILE *stream = open_memstream(&printed, &size);
    if (stream == NULL) {
        return faro_fail_errno(errno, "cannot read UCX's configuration");
    }
    ucp_config_print(config, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
    if (fclose(stream) != 0 || printed == NULL) {
        free(printed);
        return faro_fail_no_memory("UCX's configuration");
    }
    settings_t settings = {
        .config = config, .transports = "all", .devices = "all", .scheme = "auto"};
    find_values(printed, &settings);

    /* UCX would accept anyone's connections, on every interface. */
    if (faro_bootstrap_is_on_loopback(ucx->bootstrap) && strcmp(settings.devices, "all") == 0 &&
        allows(&settings, NAMES("tcp"))) {
        (void)ucp_config_modify(config, "NET_DEVICES", "lo"); /* every release has it */
    }
    faro_status_t status = configure_single_copy(ucx, &settings);
    if (status == FARO_OK && ucx->config.survive) {
        status = configure_survival(&settings);
    }
    configure_tcp(&settings);
    free(printed);
    return status;
}
