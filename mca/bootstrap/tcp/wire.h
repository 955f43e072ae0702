/*
 * What bootstrap/tcp reads from others: the text of a ticket, and the frames of its connections.
 * These functions look only at their arguments, and trust none of the bytes.
 *
 *     a ticket:  faro/ADDRESS/PORT/SIZE/SECRET
 *     a frame:   | type | size | body |
 *     an entry:  | rank | key size | value size | key | value |
 */
#ifndef FARO_BOOTSTRAP_TCP_WIRE_H
#define FARO_BOOTSTRAP_TCP_WIRE_H

#include <faro/text.h>

enum {
    FARO_TCP_SECRET_SIZE = 16,
    FARO_TCP_TICKET_SIZE = 128,
    FARO_TCP_ADDRESS_SIZE = 64,
    /* Of the entries that one rank brings to one fence, and of those of all ranks. */
    FARO_TCP_MAX_RANK_ENTRIES = 1 << 20,
    FARO_TCP_MAX_ENTRIES = 1 << 30,
    FARO_TCP_MAX_REASON = 1024
};

typedef struct faro_tcp_address {
    uint8_t bytes[16];
    uint16_t port;
    uint16_t is_ipv6;
} faro_tcp_address_t;

/* As "192.0.2.1 port 80". Returns `text`. */
const char *faro_tcp_address_format(const faro_tcp_address_t *address,
                                    char text[FARO_TCP_ADDRESS_SIZE]);

bool faro_tcp_address_is_loopback(const faro_tcp_address_t *address);

typedef struct faro_tcp_ticket {
    faro_tcp_address_t address;
    int32_t size;
    uint8_t secret[FARO_TCP_SECRET_SIZE];
} faro_tcp_ticket_t;

void faro_tcp_ticket_format(const faro_tcp_ticket_t *ticket, char text[FARO_TCP_TICKET_SIZE]);
/* White space around the text is ignored. The message of a failure repeats none of the text. */
faro_status_t faro_tcp_ticket_parse(const char *text, faro_tcp_ticket_t *ticket);

/* The protocol is drawn in server.c and tree.c. Each comment names the frame's body. */
typedef enum faro_tcp_frame_type {
    FARO_TCP_HELLO = 0x46520001, /* faro_tcp_hello_t */
    FARO_TCP_PARENT,             /* faro_tcp_address_t */
    FARO_TCP_LINKED,             /* none */
    FARO_TCP_START,              /* none */
    FARO_TCP_FAILURE,            /* a status of 32 bits, and the reason */
    FARO_TCP_ARRIVE,             /* entries */
    FARO_TCP_RELEASE,            /* entries */
    FARO_TCP_LOST                /* a rank of 32 bits */
} faro_tcp_frame_type_t;

/* The first frame of whoever connects. Every release must keep this layout, so that a difference
 * of versions can be named. */
typedef struct faro_tcp_hello {
    uint8_t secret[FARO_TCP_SECRET_SIZE];
    char version[32];
    int32_t rank;
    int32_t size;
    int32_t timeout_s;
    faro_tcp_address_t listener; /* where the rank's children can connect */
} faro_tcp_hello_t;

typedef struct faro_tcp_frame_header {
    uint32_t type;
    uint32_t size;
} faro_tcp_frame_header_t;

typedef struct faro_tcp_frame {
    faro_tcp_frame_type_t type;
    faro_text_t body;
} faro_tcp_frame_t;

/* Takes the first frame off `input`. Gives FARO_ERR_AGAIN if it is not all there, and
 * FARO_ERR_CORRUPT, with no message, as soon as its header is wrong. From a stranger, anything but
 * a hello is wrong. */
faro_status_t faro_tcp_frame_take(faro_text_t *input, bool is_stranger, faro_tcp_frame_t *frame);

/* Reads a hello, and fails unless it comes from a rank of the ticket's job. */
faro_status_t faro_tcp_hello_check(const faro_tcp_frame_t *frame, const faro_tcp_ticket_t *ticket,
                                   faro_tcp_hello_t *hello);

/* Returns the failure that the frame carries, with its reason as this thread's message. */
faro_status_t faro_tcp_failure_raise(const faro_tcp_frame_t *frame);

typedef struct faro_tcp_entry_header {
    uint32_t rank;
    uint32_t key_size;
    uint32_t value_size;
} faro_tcp_entry_header_t;

typedef struct faro_tcp_entry {
    int rank;
    faro_text_t key;
    faro_text_t value;
} faro_tcp_entry_t;

/* Takes the first entry off `input`, for a job of `size` ranks. False if there is no sound one. */
bool faro_tcp_entry_take(faro_text_t *input, int size, faro_tcp_entry_t *entry);

#endif
