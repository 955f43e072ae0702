/* Sorting the runs of chunks in memory into the order of reading. */
#include "shuffler/store/run_index.h"

#include <stdlib.h>

/* How many entries ahead a log's record is prefetched, and how many records of a scattered run. */
enum { ENTRIES_AHEAD = 8, RECORDS_AHEAD = 8 };

static bool is_log(const faro_chunk_header_t *header)
{
    return faro_chunk_is(header, FARO_CHUNK_LOG);
}

static size_t count_origins(const faro_chunk_header_t *header)
{
    return is_log(header) ? header->num_runs : 1;
}

size_t faro_run_index_cost(const faro_chunk_header_t *header)
{
    return count_origins(header) * sizeof(faro_run_origin_t) +
           faro_count_runs(header) * 2 * sizeof(faro_keyed_t);
}

/* Returns the place after the last origin that it wrote. */
static faro_run_origin_t *list_origins(faro_stored_t *stored, faro_run_origin_t *origin)
{
    const faro_chunk_header_t *header = &stored->chunk.header;
    const char *body = stored->chunk.body->data;
    const faro_run_origin_t whole = {.stored = stored,
                                     .body = body,
                                     .id = header->id,
                                     .source = header->source,
                                     .writer = header->writer,
                                     .flags = header->flags};
    if (!is_log(header)) {
        *origin = whole;
        return origin + 1;
    }
    for (uint32_t offset = 0; offset < header->end; origin++) {
        const faro_log_stretch_t *stretch = (const void *)(body + offset);
        *origin = whole;
        origin->id = stretch->id;
        origin->writer = stretch->writer;
        origin->offset = offset;
        /* A writer's other records for this rank have the same ids as those for all. */
        if (!faro_chunk_is(header, FARO_CHUNK_BROADCAST)) {
            origin->next_id = stretch->id + stretch->num_ids;
        }
        offset += stretch->size;
    }
    return origin;
}

static int compare_origins(const void *a, const void *b)
{
    const faro_run_origin_t *left = a;
    const faro_run_origin_t *right = b;
    if (left->source != right->source) {
        return faro_compare(left->source, right->source);
    }
    if (left->writer != right->writer) {
        return faro_compare(left->writer, right->writer);
    }
    return left->id != right->id ? faro_compare(left->id, right->id)
                                 : faro_compare(left->flags & FARO_CHUNK_BROADCAST,
                                                right->flags & FARO_CHUNK_BROADCAST);
}

static faro_status_t sort_origins(faro_run_origin_t *origins, size_t count)
{
    size_t in_order = 1;
    while (in_order < count && compare_origins(&origins[in_order - 1], &origins[in_order]) < 0) {
        in_order++;
    }
    if (in_order == count) {
        return FARO_OK;
    }
    qsort(origins, count, sizeof origins[0], compare_origins);
    for (size_t i = 1; i < count; i++) {
        if (compare_origins(&origins[i - 1], &origins[i]) == 0) {
            return faro_fail(FARO_ERR_CORRUPT, "a chunk from rank %u arrived twice",
                             origins[i].source);
        }
    }
    return FARO_OK;
}

/* Returns the place after the last entry that it wrote. */
static faro_keyed_t *list_runs(const faro_run_origin_t *origin, uint32_t number,
                               faro_keyed_t *entry)
{
    const faro_chunk_header_t *header = &origin->stored->chunk.header;
    if (!is_log(header)) {
        for (uint32_t run = 0; run < header->num_runs; run++) {
            *entry++ =
                (faro_keyed_t){faro_chunk_run(header, origin->body, run).partition, number, run};
        }
        return entry;
    }
    faro_log_walk_t walk = faro_log_walk(header, origin->body);
    walk.next += origin->offset;
    do {
        const faro_log_tag_t *tag = faro_log_next(&walk);
        *entry++ =
            (faro_keyed_t){tag->partition, number, (uint32_t)((const char *)tag - origin->body)};
    } while (walk.left > 0);
    return entry;
}

static faro_status_t allocate(faro_buffer_manager_t *buffers, size_t size, faro_buffer_t **memory)
{
    return faro_memory_allocate(buffers, FARO_MEMORY_HOST, size, FARO_NEED_NOW, memory);
}

static faro_status_t sort_entries(faro_buffer_manager_t *buffers, faro_run_index_t *index,
                                  uint32_t first, uint32_t last)
{
    faro_buffer_t *scratch;
    const faro_status_t status = allocate(buffers, index->entry_memory->size, &scratch);
    if (status != FARO_OK) {
        return status;
    }
    index->entries =
        faro_radix_sort(index->entry_memory->data, scratch->data, index->count, first, last);
    if (index->entries == scratch->data) {
        faro_buffer_release(index->entry_memory);
        index->entry_memory = scratch;
    } else {
        faro_buffer_release(scratch);
    }
    return FARO_OK;
}

static faro_status_t build(faro_buffer_manager_t *buffers, faro_link_t *lists, size_t num_lists,
                           faro_run_index_t *index)
{
    uint32_t first = UINT32_MAX;
    uint32_t last = 0;
    for (size_t i = 0; i < num_lists; i++) {
        FARO_LIST_FOR_EACH (link, &lists[i]) {
            const faro_chunk_header_t *header = &faro_stored_at(link)->chunk.header;
            index->num_origins += count_origins(header);
            index->count += faro_count_runs(header);
            first = header->first < first ? header->first : first;
            last = header->last > last ? header->last : last;
        }
    }
    if (index->count == 0) {
        return FARO_OK;
    }
    faro_status_t status =
        allocate(buffers, index->num_origins * sizeof(faro_run_origin_t), &index->origin_memory);
    if (status != FARO_OK) {
        return status;
    }
    faro_run_origin_t *origin = index->origins = index->origin_memory->data;
    for (size_t i = 0; i < num_lists; i++) {
        FARO_LIST_FOR_EACH (link, &lists[i]) {
            origin = list_origins(faro_stored_at(link), origin);
        }
    }
    status = sort_origins(index->origins, index->num_origins);
    if (status != FARO_OK || (status = allocate(buffers, index->count * sizeof(faro_keyed_t),
                                                &index->entry_memory)) != FARO_OK) {
        return status;
    }
    faro_keyed_t *entry = index->entry_memory->data;
    for (uint32_t number = 0; number < index->num_origins; number++) {
        const faro_run_origin_t *later =
            &index->origins[faro_min(number + 1, index->num_origins - 1)];
        faro_record_look_ahead(later->body + later->offset, FARO_FARTHEST_AHEAD / 2, false);
        entry = list_runs(&index->origins[number], number, entry);
    }
    return sort_entries(buffers, index, first, last);
}

faro_status_t faro_run_index_build(faro_buffer_manager_t *buffers, faro_link_t *lists,
                                   size_t num_lists, faro_run_index_t *index)
{
    *index = (faro_run_index_t){0};
    const faro_status_t status = build(buffers, lists, num_lists, index);
    if (status != FARO_OK) {
        faro_run_index_clear(index);
    }
    return status;
}

void faro_run_index_join(faro_run_index_t *index)
{
    for (size_t i = 1; i < index->num_origins; i++) {
        const faro_run_origin_t *before = &index->origins[i - 1];
        faro_run_origin_t *origin = &index->origins[i];
        if (origin->next_id != 0 && before->next_id != 0 && before->next_id == origin->id &&
            before->writer == origin->writer && before->source == origin->source) {
            origin->id = before->id;
        }
    }
}

faro_status_t faro_run_index_select_leaving(faro_buffer_manager_t *buffers,
                                            const faro_run_index_t *index, size_t most,
                                            faro_run_index_t *selected)
{
    *selected = (faro_run_index_t){.origins = index->origins, .num_origins = index->num_origins};
    const faro_status_t status =
        allocate(buffers, most * sizeof(faro_keyed_t), &selected->entry_memory);
    if (status != FARO_OK) {
        return status;
    }
    selected->entries = selected->entry_memory->data;
    for (size_t at = 0; at < index->count && selected->count < most; at++) {
        if (index->entries[at].major != FARO_NO_ORIGIN &&
            faro_run_index_stored(index, at)->is_leaving) {
            selected->entries[selected->count++] = index->entries[at];
        }
    }
    return FARO_OK;
}

void faro_run_index_clear(faro_run_index_t *index)
{
    faro_buffer_release(index->origin_memory);
    faro_buffer_release(index->entry_memory);
    *index = (faro_run_index_t){0};
}

size_t faro_run_index_find(const faro_run_index_t *index, uint64_t partition)
{
    size_t low = 0;
    for (size_t high = index->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (index->entries[middle].key < partition) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

faro_run_t faro_run_index_run(const faro_run_index_t *index, size_t at)
{
    const faro_keyed_t entry = index->entries[at];
    const faro_sealed_t *chunk = &faro_run_index_stored(index, at)->chunk;
    const char *body = chunk->body->data;
    if (!is_log(&chunk->header)) {
        return faro_chunk_run(&chunk->header, body, entry.minor);
    }
    const faro_log_tag_t *tag = (const void *)(body + entry.minor);
    const size_t begin = entry.minor + sizeof *tag;
    return (faro_run_t){
        .partition = entry.key, .begin = begin, .end = begin + tag->size, .messages = 1};
}

/* The entry's origin if it has one, of a chunk with this flag. */
static const faro_run_origin_t *origin_with(const faro_run_index_t *index, size_t at,
                                            faro_chunk_flag_t flag)
{
    if (at >= index->count || index->entries[at].major == FARO_NO_ORIGIN) {
        return NULL;
    }
    const faro_run_origin_t *origin = &index->origins[index->entries[at].major];
    return (origin->flags & flag) != 0 ? origin : NULL;
}

/* A scattered run takes two steps: its places, and then the first records that they name. */
static void prefetch_scattered(const faro_run_index_t *index, size_t at)
{
    const faro_run_origin_t *origin = origin_with(index, at + 2, FARO_CHUNK_SCATTERED);
    if (origin != NULL) {
        const char *places = origin->body + faro_run_index_run(index, at + 2).begin;
        faro_prefetch(places, false);
        faro_prefetch(places + FARO_CACHE_LINE, false);
    }
    if (origin_with(index, at + 1, FARO_CHUNK_SCATTERED) != NULL) {
        const faro_run_t run = faro_run_index_run(index, at + 1);
        const char *body = faro_run_index_stored(index, at + 1)->chunk.body->data;
        const faro_place_t *places = (const void *)(body + run.begin);
        for (size_t i = 0; i < faro_min(run.messages, RECORDS_AHEAD); i++) {
            faro_place_prefetch(body, places[i]);
        }
    }
}

void faro_run_index_prefetch(const faro_run_index_t *index, size_t at)
{
    const faro_run_origin_t *origin = origin_with(index, at + ENTRIES_AHEAD, FARO_CHUNK_LOG);
    if (origin == NULL) {
        prefetch_scattered(index, at);
        return;
    }
    const char *tag = origin->body + index->entries[at + ENTRIES_AHEAD].minor;
    faro_prefetch(tag, false);
    faro_prefetch(tag + FARO_CACHE_LINE, false);
    faro_prefetch(tag + 2 * FARO_CACHE_LINE, false);
}
