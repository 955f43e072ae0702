/* Making the map of <faro/hosts.h>. */
#ifndef FARO_OPAL_HOSTS_H
#define FARO_OPAL_HOSTS_H

#include <faro/hosts.h>

enum { FARO_HOST_ID_SIZE = 128 };

/* Writes a text that is the same for the processes of one host, and for no others. */
faro_status_t faro_host_read_id(char id[FARO_HOST_ID_SIZE]);

/* `ids` has each rank's faro_host_read_id, or is NULL if all ranks are on one host. Release the map
 * with free(). */
faro_status_t faro_host_map_create(const char *const *ids, int size, int rank,
                                   faro_host_map_t **map);

#endif
