/* Grouping ranks by host. */
#include "opal/topology/hosts.h"
#include "tests/support/harness.h"

#include <stdlib.h>
#include <string.h>

SERIAL_TEST(hosts_are_numbered_in_the_order_of_their_lowest_ranks)
{
    const char *const ids[] = {"zeta", "alpha", "zeta", "mu", "alpha", "zeta"};
    const int host_of[] = {0, 1, 0, 2, 1, 0};
    const int local_ranks[] = {0, 2, 5};
    faro_host_map_t *map;
    ASSERT_OK(faro_host_map_create(ids, 6, 2, &map));
    ck_assert_int_eq(map->num_hosts, 3);
    ASSERT(memcmp(map->host_of, host_of, sizeof host_of) == 0);
    ck_assert_int_eq(map->local_size, 3);
    ck_assert_int_eq(map->local_rank, 1);
    ASSERT(memcmp(map->local_ranks, local_ranks, sizeof local_ranks) == 0);
    ASSERT(faro_host_is_local(map, 5) && !faro_host_is_local(map, 4));
    free(map);
}

RANK_TEST(the_ranks_of_one_host_are_all_local)
{
    const faro_host_map_t *map = faro_host_map(ctx);
    ck_assert_int_eq(map->num_hosts, 1);
    ck_assert_int_eq(map->local_size, faro_size(ctx));
    ck_assert_int_eq(map->local_rank, faro_rank(ctx));
    ASSERT(faro_host_map(NULL) == NULL);
}
