/* Sending and receiving the notice of a rank's device. A notice that is lost only leaves a default
 * limit too high, and a full device is dealt with anyway. */
#include "shuffler/runtime/device_notice.h"

#include "mca/accelerator/base/base.h"
#include "mca/comm/base/base.h"

#include <faro/hosts.h>

static void on_notice(comm_engine_t *engine, const faro_am_t *message, void *arg)
{
    const faro_device_notice_t *notice = arg;
    faro_device_id_t id;
    if (message->header_size == sizeof id) {
        memcpy(&id, message->header, sizeof id);
        (void)faro_accelerator_add_neighbour(
            notice->services->accelerator, id,
            (engine->attributes(engine)->capabilities & FARO_COMM_CAP_ONE_PROCESS) != 0);
    }
}

static void send_notices(faro_task_t *task)
{
    const faro_device_notice_t *notice = FARO_CONTAINER_OF(task, faro_device_notice_t, task);
    const faro_host_map_t *hosts = notice->services->hosts;
    const faro_device_id_t id = faro_accelerator_id(notice->services->accelerator);
    for (int i = 0; i < hosts->local_size; i++) {
        if (i != hosts->local_rank) {
            (void)notice->engine->send(notice->engine, hosts->local_ranks[i], notice->tag, &id,
                                       sizeof id, NULL, 0, NULL, NULL);
        }
    }
}

faro_status_t faro_device_notice_init(faro_device_notice_t *notice, const faro_services_t *services,
                                      comm_engine_t *engine)
{
    *notice = (faro_device_notice_t){
        .services = services, .engine = faro_comm_internal(engine), .task = {.run = send_notices}};
    return faro_comm_claim_tag(engine, on_notice, notice, &notice->tag);
}

void faro_device_notice_send(faro_device_notice_t *notice)
{
    faro_loop_schedule(notice->services->loop, &notice->task);
}
