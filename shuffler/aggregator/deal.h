/* Dealing items into buckets: the inner loop of a push. */
#ifndef FARO_SHUFFLER_DEAL_H
#define FARO_SHUFFLER_DEAL_H

#include <faro/status.h>

/* Where a bucket's next item goes. The two are equal if it has no block, or a full one. */
typedef struct faro_bucket_space {
    char *next;
    char *end;
} faro_bucket_space_t;

/* Item i goes to spaces[ranks[i]]. */
typedef struct faro_deal {
    faro_bucket_space_t *spaces;
    int num_spaces;
    const char *items;
    const int *ranks;
    size_t count;
    size_t item_size;
} faro_deal_t;

/* The first item whose rank has no space, or `count` if there is none. */
size_t faro_deal_find_bad_rank(const faro_deal_t *deal);

/* Copies the items from `first` on, until one finds its space full. Returns where it stopped. It
 * may write anywhere in a space that has not been filled. */
size_t faro_deal(const faro_deal_t *deal, size_t first);

#endif
