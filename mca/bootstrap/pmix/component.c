/* bootstrap/pmix: the descriptor, and one context's keys in the launcher's store. */
#include "module.h"

#include <stdio.h>
#include <stdlib.h>

/* How long a peer has to commit a key that no fence has brought. */
enum { GET_TIMEOUT_S = 2 };

static void make_key(const faro_pmix_module_t *module, const char *key, pmix_key_t private_key)
{
    (void)snprintf(private_key, sizeof(pmix_key_t), "faro.%u.%s", module->member.serial, key);
}

static void drop_last_value(faro_pmix_module_t *module)
{
    if (module->last_value != NULL) {
        PMIX_VALUE_RELEASE(module->last_value);
        module->last_value = NULL;
    }
}

static faro_status_t module_init(faro_plugin_t *plugin, faro_bootstrap_t *bootstrap,
                                 faro_bootstrap_info_t *info, void **result)
{
    faro_pmix_module_t *module = calloc(1, sizeof *module);
    if (module == NULL) {
        return faro_fail_no_memory("bootstrap/pmix");
    }
    const faro_status_t status = faro_pmix_join(&module->member, bootstrap);
    if (status != FARO_OK) {
        free(module);
        return status;
    }
    info->rank = (int)module->member.self.rank;
    info->size = module->member.size;
    faro_plugin_log(plugin, FARO_LOG_STEP, "rank %d of %d, with %s", info->rank, info->size,
                    PMIx_Get_version());
    *result = module;
    return FARO_OK;
}

static void module_finalize(void *arg)
{
    faro_pmix_module_t *module = arg;
    drop_last_value(module);
    faro_pmix_give_up_lookup(&module->fence);
    faro_pmix_leave(&module->member, module->has_collected && module->num_fences > 1);
    free(module);
}

/* A zero byte is added, since PMIx does not carry an empty value. */
faro_status_t faro_pmix_put(const pmix_key_t key, const void *value, size_t size)
{
    char *bytes = size < SIZE_MAX ? calloc(1, size + 1) : NULL;
    if (bytes == NULL) {
        return faro_fail_no_memory("a bootstrap value");
    }
    if (size > 0) {
        memcpy(bytes, value, size);
    }
    pmix_value_t object = {.type = PMIX_BYTE_OBJECT, .data.bo = {bytes, size + 1}};
    const pmix_status_t code = PMIx_Put(PMIX_GLOBAL, key, &object);
    free(bytes);
    return code == PMIX_SUCCESS ? FARO_OK : faro_pmix_fail(code, "PMIx_Put");
}

static faro_status_t module_put(void *module, const char *key, const void *value, size_t size)
{
    pmix_key_t private_key;
    make_key(module, key, private_key);
    return faro_pmix_put(private_key, value, size);
}

/* With `at_once`, the launcher answers from what this host has. */
static pmix_status_t fetch(faro_pmix_module_t *module, int peer, const pmix_key_t key, bool at_once)
{
    static const pmix_info_t directives[] = {
        {.key = PMIX_TIMEOUT, .value = {.type = PMIX_INT, .data.integer = GET_TIMEOUT_S}},
        {.key = PMIX_IMMEDIATE, .value = {.type = PMIX_BOOL, .data.flag = true}}};
    pmix_proc_t proc = module->member.self;
    proc.rank = (pmix_rank_t)peer;

    drop_last_value(module);
    pmix_value_t *found = NULL;
    const pmix_status_t code = PMIx_Get(&proc, key, directives, at_once ? 2 : 1, &found);
    module->last_value = code == PMIX_SUCCESS ? found : NULL;
    return code == PMIX_ERR_TIMEOUT ? PMIX_ERR_NOT_FOUND : code;
}

static bool is_on_this_host(const faro_pmix_module_t *module, int peer)
{
    pmix_proc_t job = module->member.self;
    job.rank = PMIX_RANK_WILDCARD;
    pmix_value_t *ranks;
    if (PMIx_Get(&job, PMIX_LOCAL_PEERS, NULL, 0, &ranks) != PMIX_SUCCESS) {
        return false;
    }
    bool is_found = false;
    const char *at = ranks->type == PMIX_STRING ? ranks->data.string : NULL;
    while (at != NULL && !is_found) {
        is_found = strtol(at, NULL, 10) == peer;
        at = strchr(at, ',');
        at = at != NULL ? at + 1 : NULL;
    }
    PMIX_VALUE_RELEASE(ranks);
    return is_found;
}

/* Open MPI 4's mpirun answers at once for every host. PRRTE does only for its own. */
static bool is_miss_final(const faro_pmix_module_t *module, int peer)
{
    return (getenv("OMPI_COMM_WORLD_SIZE") != NULL && getenv("PRTE_LAUNCHED") == NULL) ||
           is_on_this_host(module, peer);
}

/* A fence has collected all that was put. Not waiting for more lets us name a peer that is in
 * MPI_Init before that peer fails, and the launcher ends us. */
static faro_status_t module_get(void *arg, int peer, const char *key, const void **value,
                                size_t *size)
{
    faro_pmix_module_t *module = arg;
    pmix_key_t private_key;
    make_key(module, key, private_key);
    pmix_status_t code = fetch(module, peer, private_key, module->has_collected);
    if (code == PMIX_ERR_NOT_FOUND && module->has_collected && !is_miss_final(module, peer)) {
        code = fetch(module, peer, private_key, false);
    }
    if (code == PMIX_ERR_NOT_FOUND) {
        return FARO_ERR_NOT_FOUND;
    }
    if (code != PMIX_SUCCESS) {
        return faro_fail(FARO_ERR_TRANSPORT, "PMIx_Get of '%s' from rank %d failed: %s", key, peer,
                         PMIx_Error_string(code));
    }
    const pmix_value_t *found = module->last_value;
    if (found->type != PMIX_BYTE_OBJECT || found->data.bo.size == 0) {
        return faro_fail(FARO_ERR_CORRUPT, "the key '%s' of rank %d does not hold bytes", key,
                         peer);
    }
    *value = found->data.bo.bytes;
    *size = found->data.bo.size - 1;
    return FARO_OK;
}

static void module_abort(void *module, int exit_code, const char *reason)
{
    (void)module;
    /* If the launcher refuses, the caller's own exit ends the job. */
    (void)PMIx_Abort(exit_code, reason != NULL ? reason : "faro_abort", NULL, 0);
}

static faro_status_t component_query(faro_plugin_t *plugin, int *priority)
{
    (void)plugin;
    (void)priority;
    faro_launcher_t launcher;
    if (!faro_launcher_detect(&launcher)) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "no launcher");
    }
    if (getenv("PMIX_RANK") == NULL) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED,
                         "%s offers no PMIx server: use mpirun, prterun or `srun --mpi=pmix`",
                         launcher.name);
    }
    return FARO_OK;
}

static const faro_bootstrap_ops_t ops = {
    .struct_size = sizeof ops,
    .init = module_init,
    .finalize = module_finalize,
    .put = module_put,
    .get = module_get,
    .fence_start = faro_pmix_module_fence_start,
    .fence_test = faro_pmix_module_fence_test,
    .abort = module_abort,
    .barrier_start = faro_pmix_module_barrier_start,
};

FARO_API const faro_component_t faro_mca_bootstrap_pmix_component = {
    FARO_BOOTSTRAP_COMPONENT,
    .name = "pmix",
    .ops = &ops,
    .version = FARO_VERSION,
    .description = "The launcher's PMIx server",
    .priority = 50,
    .query = component_query,
};
