/*
 * Telling the host's other ranks which device this one has taken.
 *
 * Each rank starts its accelerator when it likes, on a device that the program or the environment
 * may have chosen. So only the ranks themselves can say who shares one.
 */
#ifndef FARO_SHUFFLER_DEVICE_NOTICE_H
#define FARO_SHUFFLER_DEVICE_NOTICE_H

#include "opal/progress/loop.h"

#include <faro/comm.h>

typedef struct faro_device_notice {
    const faro_services_t *services;
    comm_engine_t *engine;
    faro_tag_t tag;
    faro_task_t task;
} faro_device_notice_t;

/* Starts to listen. `notice` must last until the engine is destroyed. */
faro_status_t faro_device_notice_init(faro_device_notice_t *notice, const faro_services_t *services,
                                      comm_engine_t *engine);
/* Once the device is known. From any thread, with any lock held. */
void faro_device_notice_send(faro_device_notice_t *notice);

#endif
