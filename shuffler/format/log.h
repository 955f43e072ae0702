/*
 * A log: the chunk in which the records of small blocks are gathered, whatever their writers and
 * partitions. So the number of chunks follows the bytes, and not how the program wrote them.
 *
 *     | stretch | tag | record | tag | record | ... | stretch | tag | record | ...
 *
 * A stretch holds records of one block, in commit order. Each is tagged with its partition.
 */
#ifndef FARO_SHUFFLER_LOG_H
#define FARO_SHUFFLER_LOG_H

#include "shuffler/format/chunk.h"
#include "shuffler/format/record.h"

#include <faro/inline_writer.h>

typedef struct faro_log_stretch {
    /* It stands for the writer's ids from `id` to `id + num_ids`, in which this log's owner has no
     * other record. */
    uint64_t id;
    uint32_t num_ids;
    uint32_t writer;
    uint32_t count; /* of its records */
    uint32_t size;  /* with this header */
} faro_log_stretch_t;

typedef struct faro_log_tag {
    uint32_t partition;
    uint32_t size; /* of the record */
} faro_log_tag_t;

/* The bytes of metadata and payload that the tag's record says it has. */
static inline size_t faro_log_message_size(const faro_log_tag_t *tag)
{
    const uint64_t word = faro_load_word((const char *)(tag + 1));
    return faro_record_metadata_size(word) + faro_record_payload_size(word);
}

/* Records of one block that have one owner. None has an external payload. */
typedef struct faro_records {
    const char *block;
    const faro_index_entry_t *entries; /* in commit order */
    uint32_t count;
    /* As in a stretch. There are at least as many ids as records. */
    uint32_t num_ids;
    uint64_t id;
    uint32_t writer;
} faro_records_t;

/* The room that the first of the records needs in an empty log. */
size_t faro_log_least_size(const faro_records_t *records);

/* Copies as many records as fit in a body of `capacity` bytes, and takes them off `records`. The
 * header of an empty log is zeros, but for its source and flags. */
void faro_log_append(faro_chunk_header_t *header, char *body, size_t capacity,
                     faro_records_t *records);

bool faro_log_is_sound(const faro_chunk_header_t *header, const char *body);

/* A walk over a sound log. */
typedef struct faro_log_walk {
    const char *next;
    const char *end;
    const faro_log_stretch_t *stretch; /* of the last tag */
    uint32_t left;
} faro_log_walk_t;

static inline faro_log_walk_t faro_log_walk(const faro_chunk_header_t *header, const char *body)
{
    return (faro_log_walk_t){.next = body, .end = body + header->end};
}

/* The next record's tag, or NULL. */
static inline const faro_log_tag_t *faro_log_next(faro_log_walk_t *walk)
{
    if (walk->next == walk->end) {
        return NULL;
    }
    if (walk->left == 0) {
        walk->stretch = (const void *)walk->next;
        walk->left = walk->stretch->count;
        walk->next += sizeof *walk->stretch;
    }
    const faro_log_tag_t *tag = (const void *)walk->next;
    /* Each step needs the size that the last has read, so the processor cannot run ahead. */
    faro_record_look_ahead(walk->next + FARO_FARTHEST_AHEAD / 2, tag->size + FARO_INLINE_LINE,
                           false);
    walk->left--;
    walk->next += sizeof *tag + tag->size;
    return tag;
}

#endif
