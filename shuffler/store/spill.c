/* An inbox's spills, and the cache of their pages. */
#include "shuffler/store/spill.h"

#include <stdlib.h>

/* A reader needs a page of each spill at once, so pages are a small part of the limit. */
#define SMALLEST_PAGE (16 * FARO_KIB)
#define LARGEST_PAGE (256 * FARO_KIB)
/* So much of the lists of chains is not counted, or a small limit would have no room for data. */
#define UNCOUNTED (4 * FARO_MIB)

void faro_spills_init(faro_spills_t *spills, faro_box_t *box)
{
    const size_t share = faro_memory_limit(box->store->buffers, FARO_MEMORY_HOST) / 1024;
    *spills = (faro_spills_t){.box = box,
                              .page_size = faro_power_of_two_below(
                                  faro_min(faro_max(share, SMALLEST_PAGE), LARGEST_PAGE))};
    faro_list_init(&spills->list);
    faro_list_init(&spills->cache);
}

static size_t size_of(const faro_spill_t *spill)
{
    return sizeof *spill + spill->num_chains * sizeof spill->chains[0];
}

/* How many of the `size` bytes above `base` count. */
static size_t counted(size_t base, size_t size)
{
    return faro_max(base + size, UNCOUNTED) - faro_max(base, UNCOUNTED);
}

void faro_spills_add(faro_spills_t *spills, faro_spill_t *spill)
{
    const faro_store_t *store = spills->box->store;
    const size_t before = atomic_fetch_add(&store->spiller->directory_bytes, size_of(spill));
    faro_memory_charge(store->buffers, counted(before, size_of(spill)));
    faro_list_push_back(&spills->list, &spill->link);
    spills->num_chains += spill->num_chains;
    spills->num_unread_chains += spill->num_chains;
}

void faro_spills_remove(faro_spills_t *spills, faro_spill_t *spill)
{
    const faro_store_t *store = spills->box->store;
    const size_t before = atomic_fetch_sub(&store->spiller->directory_bytes, size_of(spill));
    faro_memory_refund(store->buffers, counted(before - size_of(spill), size_of(spill)));
    for (size_t i = 0; i < spill->num_chains; i++) {
        faro_chain_forget(&spill->chains[i]);
        spills->num_unread_chains -= !faro_chain_is_read(&spill->chains[i]);
    }
    spills->num_chains -= spill->num_chains;
    faro_list_remove(&spill->link);
    free(spill->chains);
    free(spill);
}

void faro_spills_clear(faro_spills_t *spills)
{
    FARO_LIST_FOR_EACH (link, &spills->list) {
        faro_spills_remove(spills, faro_spill_at(link));
    }
}

void faro_spills_absorb(faro_spills_t *spills, faro_spills_t *other)
{
    faro_list_splice(&spills->list, &other->list);
    faro_list_splice(&spills->cache, &other->cache);
    spills->num_chains += other->num_chains;
    spills->num_unread_chains += other->num_unread_chains;
    other->num_chains = other->num_unread_chains = 0;
    faro_disk_absorb(&spills->box->area, &other->box->area);
}

void faro_chain_forget(faro_chain_t *chain)
{
    if (chain->cached != NULL) {
        faro_list_remove(&chain->in_cache);
        faro_buffer_release(chain->cached);
        chain->cached = NULL;
    }
}

size_t faro_spills_forget(faro_spills_t *spills, size_t amount)
{
    size_t freed = 0;
    while (freed < amount && !faro_list_is_empty(&spills->cache)) {
        faro_chain_t *chain =
            FARO_CONTAINER_OF(faro_list_pop_front(&spills->cache), faro_chain_t, in_cache);
        freed += chain->cached->capacity;
        faro_chain_forget(chain);
    }
    return freed;
}

/* A page's space must not be used again while a thread reads it. */
static void free_if_unused(const faro_spills_t *spills, faro_chain_t *chain)
{
    if (faro_chain_is_read(chain) && chain->loaders == 0) {
        faro_disk_free(spills->box->area.disk, chain->page.extent);
        chain->page.extent = (faro_extent_t){0};
    }
}

faro_status_t faro_chain_load(faro_spills_t *spills, faro_chain_t *chain, faro_need_t need)
{
    faro_box_t *box = spills->box;
    const faro_extent_t extent = chain->page.extent;
    /* Pages of one size can use each other's memory. */
    const size_t capacity = 2 * extent.size > spills->page_size ? spills->page_size : 0;
    faro_buffer_t *page;
    chain->loaders++;
    pthread_mutex_unlock(&box->lock);
    const faro_status_t status = faro_stored_read_extent(box->store, extent, capacity, need, &page);
    pthread_mutex_lock(&box->lock);
    chain->loaders--;
    if (status == FARO_OK && (chain->cached != NULL || faro_chain_is_read(chain))) {
        faro_buffer_release(page); /* another reader was quicker */
    } else if (status == FARO_OK) {
        chain->cached = page;
        faro_list_push_back(&spills->cache, &chain->in_cache);
    }
    free_if_unused(spills, chain);
    return status;
}

void faro_chain_pass_partition(faro_spills_t *spills, faro_chain_t *chain)
{
    if (--chain->unread > 0) {
        faro_list_remove(&chain->in_cache);
        faro_list_push_back(&spills->cache, &chain->in_cache);
        return;
    }
    const faro_page_link_t next = ((const faro_page_header_t *)chain->cached->data)->next;
    faro_chain_forget(chain);
    free_if_unused(spills, chain);
    if (next.extent.size > 0) {
        chain->page = next;
        chain->unread = 1;
    } else {
        spills->num_unread_chains--;
    }
}
