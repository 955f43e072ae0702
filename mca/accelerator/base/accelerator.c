/* An accelerator's life. It exists from the start of its context, and has a component only from
 * the first use of a device. */
#include "mca/accelerator/base/state.h"

#include <stdlib.h>

static faro_status_t allocate_pinned(void *arg, size_t size, void **data)
{
    const faro_accelerator_t *self = arg;
    return self->ops->allocate(self->module, FARO_MEMORY_PINNED, size, data);
}

static void free_pinned(void *arg, void *data, size_t size)
{
    const faro_accelerator_t *self = arg;
    self->ops->free(self->module, FARO_MEMORY_PINNED, data, size);
}

static faro_status_t allocate_slab(void *arg, size_t size, void **data)
{
    const faro_accelerator_t *self = arg;
    return self->ops->allocate(self->module, FARO_MEMORY_DEVICE, size, data);
}

static void free_slab(void *arg, void *data, size_t size)
{
    const faro_accelerator_t *self = arg;
    self->ops->free(self->module, FARO_MEMORY_DEVICE, data, size);
}

static faro_status_t allocate_device(void *arg, size_t size, void **data)
{
    faro_accelerator_t *self = arg;
    return faro_slabs_allocate(
        &self->slabs, faro_memory_limit(self->services->buffers, FARO_MEMORY_DEVICE), size, data);
}

static void free_device(void *arg, void *data, size_t size)
{
    faro_accelerator_t *self = arg;
    faro_slabs_free(&self->slabs, data, size);
}

static unsigned poll_events(void *arg)
{
    return faro_events_reap(arg);
}

static void bind_thread(void *arg)
{
    const faro_accelerator_t *self = arg;
    if (self->ops->bind_thread != NULL) {
        self->ops->bind_thread(self->module);
    }
}

static int enter_engine(void *arg)
{
    const faro_accelerator_t *self = arg;
    return self->ops->enter_engine(self->module);
}

static void leave_engine(void *arg, int entered)
{
    const faro_accelerator_t *self = arg;
    self->ops->leave_engine(self->module, entered);
}

static void finalize_module(faro_accelerator_t *self, size_t num_streams)
{
    for (size_t i = 0; i < num_streams; i++) {
        self->ops->stream_destroy(self->module, self->streams[i]);
    }
    self->ops->finalize(self->module);
    self->name = NULL;
}

static faro_status_t init_module(faro_accelerator_t *self)
{
    faro_plugin_t *const *plugins;
    size_t count;
    faro_status_t status =
        faro_mca_select(self->mca, &faro_accelerator_framework, &plugins, &count);
    if (status != FARO_OK) {
        return status;
    }
    self->ops = faro_plugin_ops(plugins[0]);
    self->info = (faro_accelerator_info_t){.struct_size = sizeof self->info};
    faro_plugin_begin_call();
    status = faro_plugin_end_call(self->ops->init(plugins[0], self, &self->info, &self->module));
    for (size_t i = 0; i < FARO_NUM_OWN_STREAMS && status == FARO_OK; i++) {
        status = self->ops->stream_create(self->module, &self->streams[i]);
        if (status != FARO_OK) {
            finalize_module(self, i);
        }
    }
    if (status != FARO_OK) {
        return faro_fail_while(status, "cannot start %s", faro_plugin_name(plugins[0]));
    }
    self->name = faro_plugin_name(plugins[0]);
    faro_plugin_selected(plugins[0]);
    faro_share_begin(self);
    if (self->ops->enter_engine != NULL && self->ops->leave_engine != NULL &&
        faro_accelerator_exposes(self, FARO_MEMORY_DEVICE)) {
        self->watch.enter = enter_engine;
        self->watch.leave = leave_engine;
    }
    return FARO_OK;
}

static faro_status_t supply_pools(faro_accelerator_t *self)
{
    faro_buffer_manager_t *buffers = self->services->buffers;
    const faro_allocator_t pinned = {sizeof pinned, self, allocate_pinned, free_pinned};
    const faro_allocator_t device = {sizeof device, self, allocate_device, free_device};
    /* An allocator of the program's own stays. */
    faro_status_t status = FARO_OK;
    if (!faro_memory_has_allocator(buffers, FARO_MEMORY_PINNED)) {
        status = faro_memory_set_allocator(buffers, FARO_MEMORY_PINNED, &pinned);
    }
    if (status == FARO_OK && !faro_memory_has_allocator(buffers, FARO_MEMORY_DEVICE)) {
        status = faro_memory_set_allocator(buffers, FARO_MEMORY_DEVICE, &device);
    }
    return status;
}

void faro_accelerator_prepare(faro_accelerator_t *accelerator, int local_rank)
{
    faro_plugin_t *const *plugins;
    size_t count;
    if (!faro_mca_names_components(accelerator->mca, &faro_accelerator_framework) ||
        faro_mca_select(accelerator->mca, &faro_accelerator_framework, &plugins, &count) !=
            FARO_OK) {
        return;
    }
    const faro_accelerator_ops_t *ops = faro_plugin_ops(plugins[0]);
    accelerator->local_rank = local_rank;
    if (ops->prepare != NULL && ops->prepare(plugins[0], accelerator) != FARO_OK) {
        faro_plugin_log(plugins[0], FARO_LOG_STEP, "the engine starts before the device: %s",
                        faro_error_message());
    }
}

faro_status_t faro_accelerator_start(faro_accelerator_t *accelerator)
{
    if (accelerator->is_started) {
        return FARO_OK;
    }
    pthread_mutex_lock(&accelerator->start_lock);
    faro_status_t status = accelerator->name == NULL ? init_module(accelerator) : FARO_OK;
    if (status == FARO_OK && !accelerator->is_started) {
        status = supply_pools(accelerator);
    }
    if (status == FARO_OK && !accelerator->is_started) {
        faro_loop_set_device(accelerator->services->loop, &accelerator->watch);
        accelerator->config.on_started(accelerator->config.arg, accelerator->name);
        accelerator->is_started = true;
    }
    pthread_mutex_unlock(&accelerator->start_lock);
    return status;
}

faro_status_t faro_accelerator_start_for(faro_accelerator_t *accelerator, faro_memory_kind_t kind)
{
    return (unsigned)kind <= FARO_MEMORY_DEVICE
               ? faro_accelerator_start(accelerator)
               : faro_fail(FARO_ERR_INVALID, "%d is not a kind of memory", (int)kind);
}

bool faro_accelerator_is_started(const faro_accelerator_t *accelerator)
{
    return accelerator->is_started;
}

faro_status_t faro_accelerator_adopt_thread(faro_accelerator_t *accelerator)
{
    const faro_status_t status = faro_accelerator_start(accelerator);
    if (status == FARO_OK) {
        bind_thread(accelerator);
    }
    return status;
}

faro_status_t faro_accelerator_create(faro_mca_t *mca, const faro_accelerator_config_t *config,
                                      faro_accelerator_t **accelerator)
{
    faro_plugin_t *const *plugins;
    size_t count;
    faro_status_t status = faro_mca_names_components(mca, &faro_accelerator_framework)
                               ? faro_mca_select(mca, &faro_accelerator_framework, &plugins, &count)
                               : FARO_OK;
    if (status != FARO_OK) {
        return status;
    }
    faro_accelerator_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("the accelerator");
    }
    *self = (faro_accelerator_t){
        .mca = mca,
        .services = faro_mca_services(mca),
        .config = *config,
        .watch = {.arg = self, .poll = poll_events, .bind_thread = bind_thread},
        .start_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    faro_slabs_init(&self->slabs,
                    (faro_allocator_t){sizeof(faro_allocator_t), self, allocate_slab, free_slab});
    faro_list_init(&self->pending);
    faro_list_init(&self->spare);
    status = faro_events_add_spill_functions(self);
    if (status != FARO_OK) {
        free(self);
        return status;
    }
    faro_memory_set_supplier(self->services->buffers, self, faro_accelerator_start);
    *accelerator = self;
    return FARO_OK;
}

void faro_accelerator_destroy(faro_accelerator_t *accelerator)
{
    if (accelerator == NULL) {
        return;
    }
    if (accelerator->name != NULL) {
        faro_events_destroy(accelerator);
        finalize_module(accelerator, FARO_NUM_OWN_STREAMS);
    }
    free(accelerator->neighbours);
    free(accelerator);
}

const void *faro_accelerator_address_space(const faro_accelerator_t *accelerator)
{
    return accelerator->info.address_space;
}

bool faro_accelerator_has_allocated(faro_accelerator_t *accelerator, const faro_buffer_t *buffer)
{
    return buffer->source != NULL && faro_slabs_hold(&accelerator->slabs, buffer->data);
}

bool faro_accelerator_exposes(const faro_accelerator_t *accelerator, faro_memory_kind_t kind)
{
    return accelerator->config.exposes(accelerator->config.arg, kind);
}

const char *faro_accelerator_name(const faro_accelerator_t *accelerator)
{
    return accelerator != NULL ? accelerator->name : "";
}

int faro_accelerator_device(const faro_accelerator_t *accelerator)
{
    return accelerator != NULL ? accelerator->info.device : -1;
}
