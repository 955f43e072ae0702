/* Building messages. <faro/status.h> has the calls that describe and keep a failure. */
#ifndef FARO_OPAL_ERROR_H
#define FARO_OPAL_ERROR_H

#include <faro/status.h>

/* How much of a message other ranks are told. */
enum { FARO_FAILURE_SIZE = 1024 };

/* Empties this thread's message, before a callback that may fail without giving one. */
void faro_error_clear(void);

/* Appends to the string in `text`, which holds `size` bytes. What does not fit is cut. */
void faro_text_append(char *text, size_t size, const char *format, ...) FARO_PRINTF(3, 4);

#endif
