/* Reading several spills as one: a heap of them, by the keys of their next entries. */
#include "shuffler/store/merge.h"

#include <stdlib.h>

#define FIRST_ENTRY ((uint32_t)sizeof(faro_page_header_t))

static faro_buffer_manager_t *buffers_of(const faro_merge_t *merge)
{
    return merge->spills->box->store->buffers;
}

static void sift_down(faro_merge_t *merge)
{
    faro_merge_source_t *heap = merge->heap;
    const faro_merge_source_t moved = heap[0];
    size_t at = 0;
    for (size_t child = 1; child < merge->count; at = child, child = 2 * child + 1) {
        child +=
            child + 1 < merge->count && faro_key_is_before(&heap[child + 1].key, &heap[child].key);
        if (!faro_key_is_before(&heap[child].key, &moved.key)) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

/* Puts the source at the start of its chain, or of the next that has not been read. False if that
 * is past the range. */
static bool enter_chain(const faro_merge_t *merge, faro_merge_source_t *source)
{
    for (; source->chain < source->end; source->chain++) {
        const faro_run_key_t *key = &source->chain->page.key;
        if (key->partition > merge->last) {
            return false;
        }
        if (!faro_chain_is_read(source->chain)) {
            const bool starts_within = key->partition >= merge->first;
            source->key = starts_within ? *key : (faro_run_key_t){.partition = merge->first};
            source->offset = starts_within ? FIRST_ENTRY : 0;
            return true;
        }
    }
    return false;
}

/* After the first source has moved on, or has ended. */
static void reorder(faro_merge_t *merge, bool has_more)
{
    if (!has_more) {
        merge->heap[0] = merge->heap[--merge->count];
    }
    if (merge->count > 1) {
        sift_down(merge);
    }
}

static faro_status_t grow(faro_merge_t *merge)
{
    const size_t more = faro_max(merge->capacity, 4);
    faro_merge_source_t *heap = reallocarray(merge->heap, merge->capacity + more, sizeof heap[0]);
    if (heap == NULL) {
        return faro_fail_no_memory("a reader's list of spills");
    }
    faro_memory_charge(buffers_of(merge), more * sizeof heap[0]);
    merge->heap = heap;
    merge->capacity += more;
    return FARO_OK;
}

faro_status_t faro_merge_add(faro_merge_t *merge, const faro_spill_t *spill)
{
    if (spill->first > merge->last || spill->last < merge->first) {
        return FARO_OK;
    }
    faro_merge_source_t source = {.chain = spill->chains, .end = spill->chains + spill->num_chains};
    for (size_t count = spill->num_chains; count > 0;) {
        const size_t half = count / 2;
        const bool is_before = source.chain[half].last < merge->first;
        source.chain += is_before ? half + 1 : 0;
        count = is_before ? count - half - 1 : half;
    }
    if (!enter_chain(merge, &source)) {
        return FARO_OK;
    }
    const faro_status_t status = merge->count == merge->capacity ? grow(merge) : FARO_OK;
    if (status != FARO_OK) {
        return status;
    }
    size_t at = merge->count++;
    for (; at > 0 && faro_key_is_before(&source.key, &merge->heap[(at - 1) / 2].key);
         at = (at - 1) / 2) {
        merge->heap[at] = merge->heap[(at - 1) / 2];
    }
    merge->heap[at] = source;
    return FARO_OK;
}

void faro_merge_cleanup(faro_merge_t *merge)
{
    for (size_t i = 0; i < merge->count; i++) {
        faro_chain_t *chain = merge->heap[i].chain;
        if (chain->unread == 1) {
            faro_chain_forget(chain); /* probably no other reader wants it */
        }
    }
    if (merge->heap != NULL) {
        faro_memory_refund(buffers_of(merge), merge->capacity * sizeof merge->heap[0]);
        free(merge->heap);
    }
}

static const faro_page_entry_t *entry_at(const faro_buffer_t *page, uint32_t offset)
{
    return (const void *)((const char *)page->data + offset);
}

/* The offset of the first entry that is not below `partition`. There is one. */
static uint32_t find_partition(const faro_buffer_t *page, uint32_t partition)
{
    const faro_page_header_t *header = page->data;
    const uint32_t *offsets = (const void *)((const char *)page->data + header->end);
    uint32_t low = 0;
    for (uint32_t high = header->num_partitions - 1; low < high;) {
        const uint32_t middle = high - (high - low) / 2;
        if (entry_at(page, offsets[middle])->partition >= partition) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return offsets[low];
}

faro_status_t faro_merge_prepare(faro_merge_t *merge)
{
    faro_merge_source_t *source = &merge->heap[0];
    faro_chain_t *chain = source->chain;
    if (faro_chain_is_read(chain)) {
        /* By others, so it had nothing of ours. */
        reorder(merge, enter_chain(merge, source));
        return FARO_OK;
    }
    if (chain->cached == NULL) {
        return faro_chain_load(merge->spills, chain, merge->need);
    }
    source->offset = find_partition(chain->cached, merge->first);
    source->key = faro_page_entry_key(entry_at(chain->cached, source->offset));
    reorder(merge, source->key.partition <= merge->last);
    return FARO_OK;
}

const faro_page_entry_t *faro_merge_take(faro_merge_t *merge, faro_buffer_t **page,
                                         faro_extent_t *later)
{
    faro_merge_source_t *source = &merge->heap[0];
    faro_chain_t *chain = source->chain;
    *page = faro_buffer_retain(chain->cached);
    *later = (faro_extent_t){0};
    const faro_page_header_t *header = (*page)->data;
    const faro_page_entry_t *entry = entry_at(*page, source->offset);
    source->offset += (uint32_t)(sizeof *entry + entry->size);

    if (source->offset == header->end) {
        source->chain += header->next.extent.size == 0;
        faro_chain_pass_partition(merge->spills, chain);
        reorder(merge, enter_chain(merge, source));
        return entry;
    }
    const faro_page_entry_t *next = entry_at(*page, source->offset);
    if (next->partition != entry->partition) {
        faro_chain_pass_partition(merge->spills, chain);
    }
    if (next->messages == 0 && next->partition <= merge->last) {
        *later = ((const faro_spilled_chunk_t *)(const void *)(next + 1))->body;
    }
    source->key = faro_page_entry_key(next);
    reorder(merge, next->partition <= merge->last);
    return entry;
}
