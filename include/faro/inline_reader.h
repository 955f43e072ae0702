/* Part of <faro/inline.h>, and not for programs: stepping from one record to the next. No length or
 * offset is believed unchecked. */
#ifndef FARO_INLINE_READER_H
#define FARO_INLINE_READER_H

#include <faro/inline_record.h>
#include <faro/reader.h>

FARO_BEGIN_DECLS

/* Where a record lies in a block that partitions shared. */
typedef struct faro_place {
    uint32_t offset;
    uint32_t bytes; /* of its message: how much to prefetch */
} faro_place_t;

typedef struct faro_places {
    const char *body;
    const faro_place_t *next;
} faro_places_t;

/* The stretch of records that a reader is in. */
typedef struct faro_reader_head {
    uint64_t left;
    const char *next; /* if they lie one after the other; else NULL */
    const char *end;  /* of the memory that they lie in */
    int source;
    uint32_t partition;
    /* If they are scattered, the processor cannot foresee where. So for each that is read, a later
     * one is asked for. */
    faro_places_t places;
    faro_places_t ahead;
} faro_reader_head_t;

FARO_INLINE void faro_place_prefetch(const char *body, faro_place_t place)
{
    /* Written out, since some processors make more of it than of a loop. */
    const char *record = body + place.offset;
    faro_prefetch(record, false);
    faro_prefetch(record + FARO_INLINE_LINE, false);
    if (place.bytes > FARO_INLINE_LINE) {
        faro_prefetch(record + 2 * FARO_INLINE_LINE, false);
    }
    if (place.bytes > 2 * FARO_INLINE_LINE) {
        faro_prefetch(record + 3 * FARO_INLINE_LINE, false);
        faro_prefetch(record + 4 * FARO_INLINE_LINE, false);
    }
    if (place.bytes > 4 * FARO_INLINE_LINE) {
        faro_prefetch(record + 5 * FARO_INLINE_LINE, false);
        faro_prefetch(record + 6 * FARO_INLINE_LINE, false);
        faro_prefetch(record + 7 * FARO_INLINE_LINE, false);
    }
}

/* Whether a record can start there, in a body whose records take `size` bytes. */
FARO_INLINE bool faro_place_is_sound(faro_place_t place, size_t size)
{
    return place.offset % 8 == 0 && place.offset < size;
}

/* Finds the stretch's next record, which has at least a word before `end`, unless it is damaged. */
FARO_INLINE bool faro_reader_peek(const faro_reader_head_t *head, const char **record)
{
    if (FARO_LIKELY(head->next != NULL)) {
        *record = head->next;
        return head->next != head->end;
    }
    const faro_place_t place = *head->places.next;
    if (FARO_UNLIKELY(!faro_place_is_sound(place, (size_t)(head->end - head->places.body)))) {
        return false;
    }
    *record = head->places.body + place.offset;
    return true;
}

/* Steps past that record, and shows its message. */
FARO_INLINE void faro_reader_pass(faro_reader_head_t *head, const char *record,
                                  faro_record_layout_t layout, size_t metadata_size,
                                  size_t payload_size, faro_message_t *message)
{
    if (FARO_LIKELY(head->next != NULL)) {
        head->next = record + layout.size;
        faro_record_look_ahead(record + FARO_FARTHEST_AHEAD, layout.size, false);
    } else {
        head->places.next++;
        faro_place_prefetch(head->ahead.body, *head->ahead.next++);
    }
    head->left--;
    message->source = head->source;
    message->partition = head->partition;
    message->metadata = record + layout.metadata;
    message->metadata_size = metadata_size;
    message->payload = record + layout.payload;
    message->payload_size = payload_size;
}

FARO_INLINE bool faro_reader_try_next(faro_reader_t *reader, faro_message_t *message)
{
    faro_reader_head_t *head = (faro_reader_head_t *)(void *)reader;
    const char *record;
    if (FARO_UNLIKELY(head == NULL || message == NULL || head->left == 0 ||
                      !faro_reader_peek(head, &record))) {
        return false;
    }
    const size_t most = FARO_LARGE_PAYLOAD - 1;
    const uint64_t word = faro_load_word(record);
    const size_t metadata_size = word >> FARO_RECORD_SHIFT;
    const size_t payload_size = word & most;
    const faro_record_layout_t layout = faro_record_small_layout(metadata_size, payload_size);
    if (FARO_UNLIKELY((word & ~faro_record_word(most, most)) != 0 ||
                      layout.size > (size_t)(head->end - record))) {
        return false;
    }
    faro_reader_pass(head, record, layout, metadata_size, payload_size, message);
    return true;
}

FARO_END_DECLS

#endif
