/* The exchange's messages as they cross the wire. Nothing here has any state. */
#ifndef FARO_MCA_MPE_WIRE_H
#define FARO_MCA_MPE_WIRE_H

#include <faro/mpe_plugin.h>

enum { FARO_MPE_ROUTE_CONTROL = 0 };

/* The header of every active message of the exchange. */
typedef struct faro_mpe_frame {
    uint64_t checksum; /* of all that follows it */
    uint32_t route;    /* FARO_MPE_ROUTE_CONTROL, or a component's */
    uint32_t size;     /* of the body */
    uint64_t body[FARO_MPE_MAX_HEADER / sizeof(uint64_t)];
} faro_mpe_frame_t;

/* The nth use of an id. */
typedef struct faro_mpe_channel_key {
    uint32_t id;
    uint32_t use;
} faro_mpe_channel_key_t;

typedef enum faro_mpe_control_kind {
    FARO_MPE_ASK = 1,
    FARO_MPE_GRANT = 2,  /* number: credits */
    FARO_MPE_FINISH = 3, /* number: the step; the data is an array of faro_mpe_count_t */
    FARO_MPE_CANCEL = 4  /* status, and number: its label; the data is the reason */
} faro_mpe_control_kind_t;

typedef struct faro_mpe_control {
    uint32_t kind;
    int32_t status;
    faro_mpe_channel_key_t key;
    uint32_t number;
    /* The last of the sender's components, which is the one that carries what no other does. */
    uint32_t last_route;
    uint64_t data_checksum;
    char signature[FARO_MPE_MAX_SIGNATURE];
    char noun[FARO_MPE_MAX_NOUN];
} faro_mpe_control_t;

/* So many chunks have been sent to the rank that lies this far after the receiver of the count. */
typedef struct faro_mpe_count {
    uint64_t distance;
    uint64_t chunks;
} faro_mpe_count_t;

/* What a faro_envelope_t holds. */
typedef struct faro_mpe_label {
    faro_mpe_channel_key_t key;
    uint64_t number;
    uint64_t memory_kind;
} faro_mpe_label_t;

uint64_t faro_mpe_checksum(const void *bytes, size_t size);

/* The route of the component with this name. */
uint32_t faro_mpe_route(const char *name);

/* Returns the frame's size on the wire. `size` is at most FARO_MPE_MAX_HEADER. */
size_t faro_mpe_frame_encode(uint32_t route, const void *body, size_t size,
                             faro_mpe_frame_t *frame);

/* Both say whether the bytes are sound. */
bool faro_mpe_frame_decode(const void *bytes, size_t size, faro_mpe_frame_t *frame);
bool faro_mpe_control_decode(const void *bytes, size_t size, faro_mpe_control_t *control);

#endif
