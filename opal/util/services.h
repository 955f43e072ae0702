/* What opal offers one context. Every layer above reaches it through this struct. */
#ifndef FARO_OPAL_SERVICES_H
#define FARO_OPAL_SERVICES_H

#include <faro/status.h>

typedef struct faro_loop faro_loop_t;
typedef struct faro_placement faro_placement_t;

typedef struct faro_services {
    /* This rank, for messages; -1 until an engine or the launcher has said. */
    int rank;
    faro_loop_t *loop;
    struct faro_buffer_manager *buffers;
    /* It learns of the host's other ranks once there is an engine. */
    faro_placement_t *placement;
    struct faro_disk *disk;
    /* It has no component until a device is first used. */
    struct faro_accelerator *accelerator;

    /* These three are known once there is an engine, before the exchange starts. */
    struct faro_host_map *hosts;
    /* How many ranks share this host's memory and devices. It is more than hosts->local_size where
     * the job is a part of the launcher's. */
    int host_ranks;
    /* The smallest memory_limit among the job's ranks. */
    size_t least_memory_limit;

    /* As in <faro/options.h>, and set only while components are selected. With `adopt_optional`, a
     * component that does not adopt this kind may be selected too. */
    const char *adopt_kind;
    const void *adopt;
    bool adopt_optional;
    /* The parameters that a launcher has passed in the environment are meant for another process.
     */
    bool ignores_launcher;
    /* How the rank finds the others. NULL once there is an engine. */
    struct faro_joining *joining;
} faro_services_t;

#endif
