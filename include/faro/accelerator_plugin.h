/*
 * Writing an `accelerator` component: device and pinned memory, streams and events, for one device.
 *
 * Pools, limits, and knowing which buffer waits for which event are the base's. A context uses one
 * component, and starts it when it is first needed.
 *
 * Threads. Every slot but `init` and `finalize` is called from any thread, side by side, perhaps
 * under the library's locks: it makes no call into Faro but faro_fail and faro_plugin_log. It acts
 * on the module's device whichever device the thread has chosen, and leaves that choice as it was.
 * No slot waits for the whole device, unless `free` has no other way. None disturbs a graph that
 * the program is capturing on any thread.
 *
 * Failures. FARO_ERR_INVALID from a slot that takes a stream says that the stream cannot be used
 * now, and that nothing was queued. After any other failure of such a slot, or of `event_query`,
 * the device is trusted no more.
 */
#ifndef FARO_ACCELERATOR_PLUGIN_H
#define FARO_ACCELERATOR_PLUGIN_H

#include <faro/accelerator.h>
#include <faro/plugin.h>

FARO_BEGIN_DECLS

#define FARO_ACCELERATOR_MAJOR 1
#define FARO_ACCELERATOR_MINOR 1
#define FARO_ACCELERATOR_COMPONENT                                                                 \
    FARO_COMPONENT_HEAD("accelerator", FARO_ACCELERATOR_MAJOR, FARO_ACCELERATOR_MINOR)

enum { FARO_DEVICE_UUID_SIZE = 16 };

/* What `init` tells the base. It comes zeroed, but for its size. */
typedef struct faro_accelerator_info {
    size_t struct_size;
    int device;
    int num_devices;    /* that this process can see */
    size_t memory_size; /* of the device */
    size_t memory_used; /* of that, by anyone */
    /* The same in every process that uses the device. If it is all zeros, `device` is compared. */
    uint8_t uuid[FARO_DEVICE_UUID_SIZE];
    /* Modules of one process with the same value, other than NULL, can use each other's device
     * memory as their own. */
    const void *address_space;
} faro_accelerator_info_t;

/* Copies that do not depend on each other, between any kinds of memory. None is empty. The arrays
 * are valid during the call only; the memory stays until the stream has passed. */
typedef struct faro_copies {
    size_t struct_size;
    size_t count;
    void *const *targets;
    const void *const *sources;
    const size_t *sizes;
} faro_copies_t;

/* A stream is the program's or one from `stream_create`; NULL is the default stream. */
typedef struct faro_accelerator_ops {
    size_t struct_size;

    /* All are required, up to `stream_wait`. */

    /* Takes the device that the calling thread has chosen, or else the one that
     * faro_accelerator_pick_device gives. `module` is the first argument of every other slot. */
    faro_status_t (*init)(faro_plugin_t *plugin, faro_accelerator_t *accelerator,
                          faro_accelerator_info_t *info, void **module);
    /* All memory has been freed, and the base's streams and events destroyed. */
    void (*finalize)(void *module);

    /* Pinned or device memory, 64-byte aligned, that any stream may use at once. No stream is using
     * what is freed. FARO_ERR_NO_MEMORY if the device is full: the base makes room, and asks again.
     */
    faro_status_t (*allocate)(void *module, faro_memory_kind_t kind, size_t size, void **data);
    void (*free)(void *module, faro_memory_kind_t kind, void *data, size_t size);

    /* A stream that waits for no other. What is queued on a destroyed stream still happens. */
    faro_status_t (*stream_create)(void *module, faro_stream_t *stream);
    void (*stream_destroy)(void *module, faro_stream_t stream);
    /* Queues the copies. It may wait for the stream only where one side is ordinary host memory, or
     * neither is on the device. A copy from another rank's device comes alone, and goes to the
     * module's. */
    faro_status_t (*copy)(void *module, faro_stream_t stream, const faro_copies_t *copies);

    faro_status_t (*event_create)(void *module, void **event);
    void (*event_destroy)(void *module, void *event);
    /* The event fires once the stream has done what is queued on it now. An event that has fired is
     * recorded again. */
    faro_status_t (*event_record)(void *module, void *event, faro_stream_t stream);
    /* FARO_OK if it has fired, FARO_ERR_AGAIN (with no message) if not. It never blocks. */
    faro_status_t (*event_query)(void *module, void *event);
    /* Has what is queued on the stream from now on wait for the event, as it is recorded now. */
    faro_status_t (*stream_wait)(void *module, faro_stream_t stream, void *event);

    /* Has the calling thread use the module's device from now on, unless it has chosen one. An
     * engine that reads device memory needs that of the threads that drive it. */
    void (*bind_thread)(void *module);

    /* Before the engine starts, if the program has named the component: chooses the device as
     * `init` would, and makes it the calling thread's. `init` then keeps to that choice, unless its
     * own thread has made another. A failure only leaves the choice to `init`. */
    faro_status_t (*prepare)(faro_plugin_t *plugin, faro_accelerator_t *accelerator);
    /* Another rank of this process uses `device`, and will copy from this module's memory. Opens
     * the direct way, if there is one. The copies must work without it. */
    void (*allow_peer)(void *module, int device);

    /* Both or neither. Between them the thread drives an engine that reads device memory, and whose
     * own calls must not disturb a graph capture either. The second is given what the first
     * returned. They may nest. */
    int (*enter_engine)(void *module);
    void (*leave_engine)(void *module, int entered);
} faro_accelerator_ops_t;

/* In `init` or `prepare`: the index of this rank's device, when the devices with these PCI bus ids
 * ("0000:3b:00.0") are shared out among the host's ranks. */
FARO_API faro_status_t faro_accelerator_pick_device(const faro_accelerator_t *accelerator,
                                                    const char *const *bus_ids, size_t count,
                                                    size_t *picked);

/* In `init`: whether the engine may give memory of `kind` to a transport, which may register it, or
 * let another process map it. */
FARO_API bool faro_accelerator_exposes(const faro_accelerator_t *accelerator,
                                       faro_memory_kind_t kind);

FARO_END_DECLS

#endif
