/* The figures that Faro counts, and reading them from a copy that <faro/statistics.h> has made. */
#ifndef FARO_COUNTERS_H
#define FARO_COUNTERS_H

#include <faro/status.h>

FARO_BEGIN_DECLS

/* A copy of the figures, which never changes, and may outlive its context. */
typedef struct faro_statistics faro_statistics_t;

/* NULL is ignored. */
FARO_API void faro_statistics_free(faro_statistics_t *statistics);

/* How a chunk travelled. */
typedef enum faro_path {
    FARO_PATH_LOCAL = 0,     /* it stayed on its rank */
    FARO_PATH_IN_PLACE = 1,  /* the receiver reads the sender's block */
    FARO_PATH_EAGER = 2,     /* the payload rode with the metadata */
    FARO_PATH_RENDEZVOUS = 3 /* the receiver fetched the payload when it was ready */
} faro_path_t;

/* What stays on a rank is both sent and received, with the rank as its own peer. */
typedef enum faro_direction { FARO_SENT = 0, FARO_RECEIVED = 1 } faro_direction_t;

/* This struct and faro_timing_t never change: a new figure is a new counter, timer or call. */
typedef struct faro_traffic {
    uint64_t messages;
    uint64_t bytes; /* of the messages' metadata and payloads, with no framing */
    uint64_t chunks;
} faro_traffic_t;

/* In place of a peer or a path: the sum over all of them. */
enum { FARO_ALL = -1 };

/* In the two lists, rows are only ever appended. */
#define FARO_COUNTER_LIST(X)                                                                       \
    /* Written to spill files, and read from them. */                                              \
    X(FARO_COUNTER_SPILLED_BYTES, "spilled-bytes")                                                 \
    X(FARO_COUNTER_READ_BACK_BYTES, "read-back-bytes")                                             \
    /* Shufflers share their memory, so these are always the context's. */                         \
    X(FARO_COUNTER_PEAK_HOST_BYTES, "peak-host-bytes")                                             \
    X(FARO_COUNTER_PEAK_PINNED_BYTES, "peak-pinned-bytes")                                         \
    X(FARO_COUNTER_PEAK_DEVICE_BYTES, "peak-device-bytes")                                         \
    /* What Faro has copied, with padding; not what an engine moves by itself. */                  \
    X(FARO_COUNTER_DEVICE_TO_HOST_BYTES, "device-to-host-bytes")                                   \
    X(FARO_COUNTER_HOST_TO_DEVICE_BYTES, "host-to-device-bytes")

#define FARO_TIMER_LIST(X)                                                                         \
    /* From a shuffler's creation until it finishes or fails. */                                   \
    X(FARO_TIMER_SHUFFLE, "shuffle")                                                               \
    /* In faro_shuffler_wait. */                                                                   \
    X(FARO_TIMER_WAIT, "wait")                                                                     \
    /* A chunk was ready for some peer, and the exchange had no credit or no room for it. */       \
    X(FARO_TIMER_CREDIT_STALL, "credit-stall")                                                     \
    X(FARO_TIMER_SPILL, "spill")                                                                   \
    X(FARO_TIMER_READ_BACK, "read-back")                                                           \
    X(FARO_TIMER_SEND_MESSAGES, "metadata-payload-exchange-send-messages")                         \
    /* It contains the three that follow. */                                                       \
    X(FARO_TIMER_PROGRESS, "metadata-payload-exchange-progress")                                   \
    X(FARO_TIMER_RECEIVE_METADATA, "metadata-payload-exchange-receive-metadata")                   \
    X(FARO_TIMER_SETUP_DATA_RECEIVES, "metadata-payload-exchange-setup-data-receives")             \
    X(FARO_TIMER_COMPLETE_DATA_TRANSFERS, "metadata-payload-exchange-complete-data-transfers")

#define FARO_STATISTICS_ENUMERATOR(enumerator, name) enumerator,
typedef enum faro_counter { FARO_COUNTER_LIST(FARO_STATISTICS_ENUMERATOR) } faro_counter_t;
typedef enum faro_timer { FARO_TIMER_LIST(FARO_STATISTICS_ENUMERATOR) } faro_timer_t;
#undef FARO_STATISTICS_ENUMERATOR

/* The ranges of time that have ended, and their sum over all threads. */
typedef struct faro_timing {
    uint64_t count;
    uint64_t nanoseconds;
} faro_timing_t;

/* `peer` is a rank or FARO_ALL, and `path` a faro_path_t or FARO_ALL. */
FARO_API faro_status_t faro_statistics_traffic(const faro_statistics_t *statistics,
                                               faro_direction_t direction, int peer, int path,
                                               faro_traffic_t *traffic);
FARO_API faro_status_t faro_statistics_counter(const faro_statistics_t *statistics,
                                               faro_counter_t counter, uint64_t *value);
FARO_API faro_status_t faro_statistics_timer(const faro_statistics_t *statistics,
                                             faro_timer_t timer, faro_timing_t *timing);

/* The names in the table, the JSON file and the trace. Each is NULL past the last. */
FARO_API const char *faro_path_name(faro_path_t path);
FARO_API const char *faro_counter_name(faro_counter_t counter);
FARO_API const char *faro_timer_name(faro_timer_t timer);

FARO_END_DECLS

#endif
