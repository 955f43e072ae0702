/* Carrying a failure from the thread that saw it to the threads that report it. */
#ifndef FARO_OPAL_ERROR_H
#define FARO_OPAL_ERROR_H

#include <faro/status.h>

enum { FARO_ERROR_SIZE = 4096, FARO_FAILURE_SIZE = 1024 };

typedef struct faro_failure {
    faro_status_t status;
    char message[FARO_FAILURE_SIZE];
} faro_failure_t;

/* Records `status` with this thread's message, unless it is FARO_OK or a failure is recorded. */
void faro_failure_keep_first(faro_failure_t *failure, faro_status_t status);
/* Returns the recorded status, and makes a failure this thread's last. */
faro_status_t faro_failure_raise(const faro_failure_t *failure);

/* Keeps this thread's message across a clean-up that may set another. */
typedef struct faro_saved_error {
    char message[FARO_ERROR_SIZE];
} faro_saved_error_t;

void faro_error_save(faro_saved_error_t *saved);
void faro_error_restore(const faro_saved_error_t *saved);

/* Appends to the string in `text`, which holds `size` bytes. What does not fit is cut. */
void faro_text_append(char *text, size_t size, const char *format, ...) FARO_PRINTF(3, 4);

#endif
