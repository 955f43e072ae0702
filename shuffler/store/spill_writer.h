/* Writing a spill from runs that come in the order of reading. No call needs the box's lock, and
 * none spills. */
#ifndef FARO_SHUFFLER_SPILL_WRITER_H
#define FARO_SHUFFLER_SPILL_WRITER_H

#include "shuffler/store/spill.h"

typedef struct faro_spill_writer {
    faro_box_t *box;
    size_t page_size;
    faro_spill_t spill;
    size_t chains_capacity;

    /* The page that is being filled. Its offsets grow down from its end. */
    faro_buffer_t *page;
    uint32_t end;
    uint32_t num_partitions;
    faro_page_entry_t *entry; /* its last, or NULL */

    /* The page before it is written only once it is known whether they form a chain. */
    faro_buffer_t *previous;
    faro_extent_t previous_place;
} faro_spill_writer_t;

/* Call faro_spill_writer_cleanup whatever any of these returns. */
faro_status_t faro_spill_writer_init(faro_spill_writer_t *writer, const faro_spills_t *spills);

/* The chunk's external payloads are plain. Runs with the same key are joined. */
faro_status_t faro_spill_writer_add_run(faro_spill_writer_t *writer, const faro_run_key_t *key,
                                        const faro_sealed_t *chunk, const faro_run_t *run);
/* Adds an entry of another spill, which lies in `page`. */
faro_status_t faro_spill_writer_add_entry(faro_spill_writer_t *writer, faro_buffer_t *page,
                                          const faro_page_entry_t *entry);

/* After at least one run. */
faro_status_t faro_spill_writer_finish(faro_spill_writer_t *writer, faro_spill_t **spill);
void faro_spill_writer_cleanup(faro_spill_writer_t *writer);

/* An entry of records as a run of a log. It takes no reference to the page. */
static inline void faro_page_run(faro_buffer_t *page, const faro_page_entry_t *entry,
                                 faro_sealed_t *chunk, faro_run_t *run)
{
    const size_t begin = (size_t)((const char *)(entry + 1) - (const char *)page->data);
    *chunk = (faro_sealed_t){{.source = entry->source, .flags = FARO_CHUNK_LOG}, page, NULL};
    *run = (faro_run_t){entry->partition, begin, begin + entry->size, entry->messages, 0};
}

#endif
