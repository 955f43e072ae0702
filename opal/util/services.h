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

    /* As in <faro/options.h>, and set only while components are selected. With `adopt_optional`, a
     * component that does not adopt this kind may be selected too. */
    const char *adopt_kind;
    const void *adopt;
    bool adopt_optional;
} faro_services_t;

#endif
