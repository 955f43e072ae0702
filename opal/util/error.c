/* Status names, and each thread's last failure. */
#include "opal/util/error.h"

#include "opal/util/util.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* The text lives on the heap: a library with initial-exec variables has all of its thread-local
 * storage in the little room that the loader keeps for libraries opened at run time. */
static FARO_THREAD_LOCAL char *last_message;
/* Shown when there was no memory to keep the text. */
static FARO_THREAD_LOCAL bool message_lost;

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static bool have_key;

static void free_message(void *message)
{
    last_message = NULL;
    free(message);
}

static void make_key(void)
{
    have_key = pthread_key_create(&key, free_message) == 0;
}

static void store(const char *text)
{
    if (last_message == NULL && pthread_once(&key_once, make_key) == 0 && have_key) {
        last_message = malloc(FARO_ERROR_SIZE);
        if (last_message != NULL && pthread_setspecific(key, last_message) != 0) {
            free_message(last_message);
        }
    }
    message_lost = last_message == NULL;
    if (!message_lost) {
        memcpy(last_message, text, strlen(text) + 1);
    }
}

void faro_error_clear(void)
{
    store("");
}

FARO_PRINTF(2, 0) static void store_with_cause(const char *cause, const char *format, va_list args)
{
    char text[FARO_ERROR_SIZE] = "";
    (void)vsnprintf(text, sizeof text, format, args);
    if (cause != NULL) {
        faro_text_append(text, sizeof text, ": %s", cause);
    }
    store(text);
}

const char *faro_status_string(faro_status_t status)
{
    switch (status) {
#define STATUS_CASE(name, number, text)                                                            \
    case name:                                                                                     \
        return text;
        FARO_STATUS_LIST(STATUS_CASE)
#undef STATUS_CASE
    }
    return "unknown status";
}

const char *faro_error_message(void)
{
    if (message_lost) {
        return "out of memory, even for the text of this error";
    }
    return last_message != NULL ? last_message : "";
}

void faro_error_set(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    store_with_cause(NULL, format, args);
    va_end(args);
}

void faro_error_set_errno(int error, const char *format, ...)
{
    char scratch[128];
    va_list args;
    va_start(args, format);
    store_with_cause(strerror_r(error, scratch, sizeof scratch), format, args);
    va_end(args);
}

void faro_error_prefix(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    store_with_cause(faro_error_message(), format, args);
    va_end(args);
}

void faro_failure_keep_first(faro_failure_t *failure, faro_status_t status)
{
    if (status != FARO_OK && failure->status == FARO_OK) {
        failure->status = status;
        failure->message[0] = '\0';
        faro_text_append(failure->message, sizeof failure->message, "%s", faro_error_message());
    }
}

faro_status_t faro_failure_raise(const faro_failure_t *failure)
{
    if (failure->status != FARO_OK) {
        store(failure->message);
    }
    return failure->status;
}

void faro_text_append(char *text, size_t size, const char *format, ...)
{
    const size_t used = strnlen(text, size);
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text + used, size - used, format, args);
    va_end(args);
}
