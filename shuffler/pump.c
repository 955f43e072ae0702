/* The pump: the task that moves a shuffler's chunks between its store and its channel. */
#include "shuffler/shuffler.h"

/* FARO_END once this rank has finished. */
static faro_status_t move_chunks(faro_shuffler_t *shuffler)
{
    faro_exchange_t *exchange = shuffler->exchange;
    faro_meter_t *meter = shuffler->meter;
    faro_status_t status = FARO_OK;
    if (!shuffler->pump.has_sent_all) {
        status = FARO_TIMED(meter, FARO_TIMER_SEND_MESSAGES, faro_pump_send(shuffler));
    }
    if (status != FARO_OK) {
        return status;
    }
    status = FARO_TIMED(meter, FARO_TIMER_PROGRESS, faro_pump_receive(shuffler));
    if (status != FARO_END) {
        return status;
    }
    if (!shuffler->pump.has_sent_all || !exchange->is_idle(exchange, shuffler->channel)) {
        return FARO_OK;
    }
    status = faro_incoming_seal(&shuffler->incoming);
    return status == FARO_OK ? FARO_END : status;
}

static void enter_stage(faro_shuffler_t *shuffler, faro_stage_t stage, bool *destroyed)
{
    pthread_mutex_lock(&shuffler->lock);
    shuffler->reporter = pthread_self();
    shuffler->destroyed = destroyed;
    shuffler->stage = stage;
    pthread_mutex_unlock(&shuffler->lock);
}

bool faro_pump_conclude(faro_shuffler_t *shuffler)
{
    faro_loop_t *loop = shuffler->ctx->services.loop;
    bool destroyed = false;

    faro_range_end(shuffler->meter, &shuffler->pump.stall);
    faro_range_end(shuffler->meter, &shuffler->life);
    enter_stage(shuffler, FARO_STAGE_CONCLUDED, &destroyed);
    if (shuffler->has_failed) {
        /* An exchange that has failed ignores this, but one that wraps another may have failed
         * alone. */
        shuffler->exchange->cancel(shuffler->exchange, shuffler->channel, shuffler->failure.status,
                                   shuffler->cause);
        faro_incoming_close(&shuffler->incoming);
    }
    faro_outbox_close(shuffler->outbox);
    faro_loan_port_close(&shuffler->loan_port, shuffler->has_failed ? &shuffler->failure : NULL);
    if (shuffler->on_finished != NULL) {
        faro_writers_enter_callback();
        shuffler->on_finished(shuffler, faro_failure_raise(&shuffler->failure),
                              shuffler->finished_arg);
        faro_writers_leave_callback();
    }
    if (!destroyed) {
        enter_stage(shuffler, FARO_STAGE_REPORTED, NULL);
    }
    faro_loop_wake(loop);
    return destroyed;
}

void faro_pump_run(faro_task_t *task)
{
    faro_shuffler_t *shuffler = FARO_CONTAINER_OF(task, faro_shuffler_t, pump.task);
    if (shuffler->stage >= FARO_STAGE_CONCLUDED) {
        return;
    }
    const faro_status_t status = shuffler->has_failed ? FARO_END : move_chunks(shuffler);
    if (status < 0) {
        faro_shuffler_record_failure(shuffler, status);
    }
    /* The callback may destroy what insert_finished is sealing. That schedules the pump again. */
    if (status != FARO_OK && shuffler->stage != FARO_STAGE_SEALING) {
        faro_pump_conclude(shuffler);
    }
}
