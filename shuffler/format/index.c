/* Sorting a shared block's index entries by partition. The records stay where they were written. */
#include "shuffler/format/index.h"

#include "opal/util/util.h"

#include <stdlib.h>

/* A counting sort costs time and memory for each of the lane's partitions. Where those outnumber
 * the records by more than this, the entries are compared instead. */
enum { MOST_PARTITIONS_PER_RECORD = 32 };

/* One of the lane's partitions, in a counting sort. */
typedef struct bucket {
    uint32_t records; /* how many it has; then where its places end */
    uint32_t bytes;
} bucket_t;

typedef struct sorter {
    const faro_index_entry_t *entries; /* newest first, with those of discarded records */
    size_t num_entries;
    faro_place_t *places;
    faro_run_entry_t *runs;
    void *scratch;
} sorter_t;

/* Both sorts fill in the places and the runs, and return the number of runs. */
static uint32_t sort_by_counting(sorter_t sorter, const faro_route_t *routes, faro_lane_t lane)
{
    bucket_t *buckets = memset(sorter.scratch, 0, lane.width * sizeof buckets[0]);
    const faro_index_entry_t *end = sorter.entries + sorter.num_entries;
    for (const faro_index_entry_t *entry = sorter.entries; entry < end; entry++) {
        if (entry->partition != FARO_NO_PARTITION) {
            bucket_t *bucket = &buckets[routes[entry->partition].index - lane.first_index];
            bucket->records++;
            bucket->bytes += entry->bytes;
        }
    }
    uint32_t num_runs = 0;
    uint32_t before = 0;
    for (uint32_t i = 0; i < lane.width; i++) {
        const bucket_t bucket = buckets[i];
        if (bucket.records > 0) {
            sorter.runs[num_runs++] =
                (faro_run_entry_t){lane.partitions[i], before * (uint32_t)sizeof(faro_place_t),
                                   bucket.records, bucket.bytes};
            buckets[i].records = before += bucket.records;
        }
    }
    for (const faro_index_entry_t *entry = sorter.entries; entry < end; entry++) {
        if (entry->partition != FARO_NO_PARTITION) {
            bucket_t *bucket = &buckets[routes[entry->partition].index - lane.first_index];
            sorter.places[--bucket->records] = (faro_place_t){entry->offset, entry->bytes};
        }
    }
    return num_runs;
}

static int compare_entries(const void *a, const void *b)
{
    const faro_index_entry_t *left = a;
    const faro_index_entry_t *right = b;
    return left->partition != right->partition ? faro_compare(left->partition, right->partition)
                                               : faro_compare(left->offset, right->offset);
}

static uint32_t sort_by_comparing(sorter_t sorter)
{
    faro_index_entry_t *entries =
        memcpy(sorter.scratch, sorter.entries, sorter.num_entries * sizeof entries[0]);
    qsort(entries, sorter.num_entries, sizeof entries[0], compare_entries);
    uint32_t num_runs = 0;
    for (size_t i = 0; i < sorter.num_entries && entries[i].partition != FARO_NO_PARTITION; i++) {
        if (i == 0 || entries[i].partition != entries[i - 1].partition) {
            sorter.runs[num_runs++] = (faro_run_entry_t){
                .partition = entries[i].partition, .offset = (uint32_t)(i * sizeof(faro_place_t))};
        }
        sorter.runs[num_runs - 1].messages++;
        sorter.runs[num_runs - 1].bytes += entries[i].bytes;
        sorter.places[i] = (faro_place_t){entries[i].offset, entries[i].bytes};
    }
    return num_runs;
}

static bool is_counted(const faro_lane_t *lane, size_t messages)
{
    return lane->width <= MOST_PARTITIONS_PER_RECORD * messages;
}

size_t faro_index_memory_size(const faro_lane_t *lane, size_t num_entries, size_t messages)
{
    return messages * sizeof(faro_place_t) +
           faro_min(messages, lane->width) * sizeof(faro_run_entry_t) +
           (is_counted(lane, messages) ? lane->width * sizeof(bucket_t)
                                       : num_entries * sizeof(faro_index_entry_t));
}

faro_index_t faro_index_sort(const faro_routes_t *routes, const faro_lane_t *lane,
                             const faro_index_entry_t *entries, size_t num_entries, size_t messages,
                             void *memory)
{
    faro_place_t *places = memory;
    faro_run_entry_t *runs = (void *)(places + messages);
    const sorter_t sorter = {entries, num_entries, places, runs,
                             runs + faro_min(messages, lane->width)};
    const uint32_t num_runs = is_counted(lane, messages)
                                  ? sort_by_counting(sorter, routes->of, *lane)
                                  : sort_by_comparing(sorter);
    return (faro_index_t){places, runs, num_runs};
}
