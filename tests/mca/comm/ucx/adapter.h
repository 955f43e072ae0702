/*
 * A network adapter for tests. The program's own ucp_* functions stand in front of UCX's, which
 * still moves the data. They name an adapter's transport, and hold comm/ucx to that adapter's
 * rules.
 */
#ifndef FARO_TESTS_UCX_ADAPTER_H
#define FARO_TESTS_UCX_ADAPTER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct adapter {
    /* "rc_mlx5", which has RDMA, or "srd", which has no events. With NULL, all is left to UCX. */
    const char *transport;
    /* Memory that stands for a GPU's, which get and put must not see. */
    const char *device;
    size_t device_size;
    /* The next get stays on the wire until adapter_finish_read. */
    bool holds_read;

    int transfers;
    int registered_transfers; /* that came with their local registration */
} adapter_t;

extern adapter_t adapter;

bool adapter_is_reading(void);
/* The adapter writes the data, which fails the test if its target is no longer mapped. */
void adapter_write_read(void);
/* And UCX reports that. */
void adapter_finish_read(void);
/* UCX reports that the endpoint which was made last has failed. */
void adapter_fail_endpoint(void);

#endif
