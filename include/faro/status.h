/* Status codes, and the message that explains a thread's last failure. */
#ifndef FARO_STATUS_H
#define FARO_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The headers are C11, and stay quiet in a program that holds its own code to another style. */
#define FARO_PRAGMA(words) _Pragma(#words)
#ifdef __cplusplus
#define FARO_BEGIN_DECLS                                                                           \
    FARO_PRAGMA(GCC diagnostic push)                                                               \
    FARO_PRAGMA(GCC diagnostic ignored "-Wold-style-cast")                                         \
    FARO_PRAGMA(GCC diagnostic ignored "-Wshadow")                                                 \
    FARO_PRAGMA(GCC diagnostic ignored "-Wzero-as-null-pointer-constant")                          \
    extern "C" {
#define FARO_END_DECLS                                                                             \
    }                                                                                              \
    FARO_PRAGMA(GCC diagnostic pop)
#else
#define FARO_BEGIN_DECLS                                                                           \
    FARO_PRAGMA(GCC diagnostic push)                                                               \
    FARO_PRAGMA(GCC diagnostic ignored "-Wdeclaration-after-statement")
#define FARO_END_DECLS FARO_PRAGMA(GCC diagnostic pop)
#endif

#define FARO_API __attribute__((visibility("default")))
/* For a call that is made once for each message: it skips the procedure linkage table. */
#if defined(__GNUC__) && __GNUC__ >= 6 && !defined(__clang__)
#define FARO_HOT_API FARO_API __attribute__((noplt))
#else
#define FARO_HOT_API FARO_API
#endif
#define FARO_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define FARO_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define FARO_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* A timeout that never expires. */
#define FARO_FOREVER ((int64_t)-1)

FARO_BEGIN_DECLS

/* The numbers are part of the ABI. */
#define FARO_STATUS_LIST(X)                                                                        \
    X(FARO_OK, 0, "success")                                                                       \
    X(FARO_END, 1, "no more messages")                                                             \
    X(FARO_ERR_INVALID, -1, "invalid argument")                                                    \
    X(FARO_ERR_STATE, -2, "not allowed in this state")                                             \
    X(FARO_ERR_NO_MEMORY, -3, "out of memory")                                                     \
    X(FARO_ERR_LIMIT, -4, "over a limit")                                                          \
    X(FARO_ERR_NOT_FOUND, -5, "not found")                                                         \
    X(FARO_ERR_EXISTS, -6, "already in use")                                                       \
    X(FARO_ERR_NOT_SUPPORTED, -7, "not supported")                                                 \
    X(FARO_ERR_AGAIN, -8, "try again after progress")                                              \
    X(FARO_ERR_TIMEOUT, -9, "timed out")                                                           \
    X(FARO_ERR_CANCELLED, -10, "cancelled")                                                        \
    X(FARO_ERR_PEER_LOST, -11, "a peer was lost")                                                  \
    X(FARO_ERR_TRANSPORT, -12, "the transport failed")                                             \
    X(FARO_ERR_SYSTEM, -13, "a system call failed")                                                \
    X(FARO_ERR_CORRUPT, -14, "damaged data")                                                       \
    X(FARO_ERR_MISMATCH, -15, "ranks disagree")                                                    \
    X(FARO_ERR_PLUGIN, -16, "a plugin cannot be used")                                             \
    X(FARO_ERR_DEVICE, -17, "the accelerator failed")

/* FARO_OK is 0, FARO_END is positive, and every FARO_ERR_* is negative. Outputs come last in a
 * call, and are written only on FARO_OK. */
typedef enum faro_status {
#define FARO_STATUS_ENUMERATOR(name, number, text) name = (number),
    FARO_STATUS_LIST(FARO_STATUS_ENUMERATOR)
#undef FARO_STATUS_ENUMERATOR
} faro_status_t;

/* A few fixed words for any status. */
FARO_API const char *faro_status_string(faro_status_t status);

/* This thread's last failure, in full. Never NULL; valid until the thread's next call into Faro.
 * Inside a callback that is given a failure, it describes that failure. */
FARO_API const char *faro_error_message(void);

/*
 * Describing a failure, for plugins and callbacks. Whoever first sees an error describes it, and
 * callers pass the status up:
 *
 *     return faro_fail(FARO_ERR_INVALID, "tag %u is not registered", tag);
 *     return faro_fail_errno(errno, "cannot open %s", path);      // appends the system's reason
 *     return faro_fail_while(status, "cannot reach rank %d", peer);  // prefixes the last message
 *
 * faro_error_message() may be among the arguments. The first argument is evaluated before the
 * others and before the message is touched, so it may be the call that fails.
 */
FARO_API void faro_error_set(const char *format, ...) FARO_PRINTF(1, 2);
FARO_API void faro_error_set_errno(int error, const char *format, ...) FARO_PRINTF(2, 3);
FARO_API void faro_error_prefix(const char *format, ...) FARO_PRINTF(1, 2);

#define FARO_FAIL_THEN(name, status, description)                                                  \
    __extension__({                                                                                \
        faro_status_t name = (status);                                                             \
        description;                                                                               \
        name;                                                                                      \
    })

#define faro_fail(status, ...) FARO_FAIL_THEN(faro_failed, status, faro_error_set(__VA_ARGS__))
#define faro_fail_while(status, ...)                                                               \
    FARO_FAIL_THEN(faro_failed_while, status, faro_error_prefix(__VA_ARGS__))
#define faro_fail_errno(error, ...)                                                                \
    __extension__({                                                                                \
        const int faro_failed_errno = (error);                                                     \
        faro_error_set_errno(faro_failed_errno, __VA_ARGS__);                                      \
        FARO_ERR_SYSTEM;                                                                           \
    })
#define faro_fail_no_memory(what) faro_fail(FARO_ERR_NO_MEMORY, "out of memory for %s", what)

/* A longer message is cut. */
enum { FARO_ERROR_SIZE = 4096 };

/* A failure with its message. It carries one to another thread, or across a clean-up whose calls
 * replace the thread's own. It starts as zeros. */
typedef struct faro_failure {
    faro_status_t status;
    char message[FARO_ERROR_SIZE];
} faro_failure_t;

/* Records `status` with this thread's message, unless it is FARO_OK or a failure is recorded. */
FARO_API void faro_failure_keep_first(faro_failure_t *failure, faro_status_t status);
/* Returns the recorded status, and makes a failure this thread's last. */
FARO_API faro_status_t faro_failure_raise(const faro_failure_t *failure);

FARO_END_DECLS

#endif
