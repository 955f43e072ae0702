/*
 * SIGINT, SIGTERM and SIGHUP ask the job to stop. The ranks notice, agree on it and clean up. A
 * launcher kills soon after it has asked, though, and a peer may be dead already; so a thread also
 * cleans up at once, and ends the process if the ranks have not within a few seconds.
 */
#ifndef FARO_SHUFFLE_SIGNALS_H
#define FARO_SHUFFLE_SIGNALS_H

#include <faro/status.h>

/* `clean_up` runs on a thread of its own, beside the ranks. Also turns a file-size limit from a
 * signal into an error of the write that meets it. */
faro_status_t signals_start(void (*clean_up)(void *arg), void *arg);

/* FARO_ERR_CANCELLED, with a message, once a signal has come. */
faro_status_t signals_check(void);

/* Ends the thread. If the job has `failed` after a signal, the process then dies of that signal, as
 * shells expect. */
void signals_finish(bool failed);

#endif
