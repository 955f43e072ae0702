/* Carrying a failure from the thread that saw it to the threads that report it. */
#ifndef FARO_OPAL_ERROR_H
#define FARO_OPAL_ERROR_H

#include <faro/status.h>

/* How much of a message other ranks are told. */
enum { FARO_FAILURE_SIZE = 1024 };

/* Keeps this thread's message across a clean-up that may set another. */
typedef struct faro_saved_error {
    char message[FARO_ERROR_SIZE];
} faro_saved_error_t;

void faro_error_save(faro_saved_error_t *saved);
void faro_error_restore(const faro_saved_error_t *saved);

/* Empties this thread's message, before a callback that may fail without giving one. */
void faro_error_clear(void);

/* Appends to the string in `text`, which holds `size` bytes. What does not fit is cut. */
void faro_text_append(char *text, size_t size, const char *format, ...) FARO_PRINTF(3, 4);

#endif
