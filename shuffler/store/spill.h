/*
 * A spill: runs that left an inbox together, and lie on disk in the order of reading.
 *
 * Small runs are packed into pages. A large run stays a chunk of its own, which its page only
 * names, so that it is written once however often spills are merged.
 *
 *     page:  | header | entry | records | entry | spilled chunk | ... | offsets |
 *
 * The offsets are those of each partition's first entry, the last partition first.
 *
 * Pages that hold nothing but one partition form a chain, in which each names the next. Any other
 * page is a chain of one. Only the chains are listed in memory, so that list is never much longer
 * than twice the number of partitions, however large the spill.
 */
#ifndef FARO_SHUFFLER_SPILL_H
#define FARO_SHUFFLER_SPILL_H

#include "shuffler/store/key.h"
#include "shuffler/store/stored.h"

typedef struct faro_page_link {
    faro_extent_t extent;
    faro_run_key_t key; /* of the page's first entry */
} faro_page_link_t;

typedef struct faro_page_header {
    faro_page_link_t next;
    uint32_t end; /* of the entries */
    uint32_t num_partitions;
} faro_page_header_t;

typedef struct faro_page_entry {
    uint64_t id;
    uint32_t partition;
    uint32_t writer;
    uint64_t source : 24;
    uint64_t size : 20;     /* of what follows it */
    uint64_t messages : 20; /* 0 if that is a faro_spilled_chunk_t */
} faro_page_entry_t;

static inline faro_run_key_t faro_page_entry_key(const faro_page_entry_t *entry)
{
    return (faro_run_key_t){entry->partition, entry->source, entry->writer, 0, entry->id};
}

typedef struct faro_chain {
    faro_page_link_t page; /* the first that has not been read; nowhere after the last */
    uint32_t last;         /* partition */
    uint32_t unread;       /* partitions of that page */
    uint32_t loaders;      /* threads that are reading it from disk */
    faro_buffer_t *cached; /* its bytes, or NULL */
    faro_link_t in_cache;
} faro_chain_t;

typedef struct faro_spill {
    faro_link_t link;
    unsigned level; /* how often its runs have been merged */
    uint32_t first; /* partition */
    uint32_t last;
    uint64_t num_entries;
    size_t num_chains;
    faro_chain_t *chains;
} faro_spill_t;

/* An inbox's spills. The box's lock guards them. */
typedef struct faro_spills {
    faro_box_t *box;
    size_t page_size;
    faro_link_t list; /* the newest last */
    size_t num_chains;
    size_t num_unread_chains;
    faro_link_t cache; /* chains, the least recently used first */
} faro_spills_t;

static inline faro_spill_t *faro_spill_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, faro_spill_t, link);
}

void faro_spills_init(faro_spills_t *spills, faro_box_t *box);
void faro_spills_add(faro_spills_t *spills, faro_spill_t *spill);
/* Frees its memory. What is left of it on disk goes when the box's area is cleared. */
void faro_spills_remove(faro_spills_t *spills, faro_spill_t *spill);
void faro_spills_clear(faro_spills_t *spills);
/* Takes over all of another inbox's spills, with their disk space. */
void faro_spills_absorb(faro_spills_t *spills, faro_spills_t *other);
/* Drops about `amount` bytes of cached pages, and returns how many. */
size_t faro_spills_forget(faro_spills_t *spills, size_t amount);

static inline bool faro_chain_is_read(const faro_chain_t *chain)
{
    return chain->unread == 0;
}

/* Has the chain's page cached, unless others have read it to its end meanwhile. It lets go of the
 * lock to read the disk. */
faro_status_t faro_chain_load(faro_spills_t *spills, faro_chain_t *chain, faro_need_t need);
/* One more partition of the cached page has been read. The last frees the page, and the chain
 * goes on to its next. */
void faro_chain_pass_partition(faro_spills_t *spills, faro_chain_t *chain);
void faro_chain_forget(faro_chain_t *chain);

#endif
