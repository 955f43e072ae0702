/*
 * The common case of reserve, commit and next, compiled into the program as getc is: for a small
 * message a call into the library would cost more than the work. Anything else goes to the function
 * of the same name, and the outcome is the same. Without optimisation, or with FARO_NO_INLINE
 * defined, a program calls only the functions.
 *
 * Programs must not use any other name from this file or its parts. What they show of the library
 * is compiled into programs, so a library that lays it out in another way has another soname.
 */
#ifndef FARO_INLINE_H
#define FARO_INLINE_H

#include <faro/inline_reader.h>
#include <faro/inline_writer.h>

FARO_BEGIN_DECLS

/* These are not forced in line, which would fail in a caller that is built for another processor.
 *
 * The library is given a copy of the slot or the message, so it may keep the address of neither.
 * The caller's own can then live in registers. */

static inline faro_status_t faro_slot_hand_over(faro_status_t status, const faro_slot_t *copy,
                                                faro_slot_t *slot)
{
    if (status == FARO_OK && slot != NULL) {
        *slot = *copy;
    }
    return status;
}

/* For a plain copy, the compiler would keep the slot in vector registers on the usual path too,
 * which makes that a fifth slower. */
FARO_INLINE void faro_slot_copy_by_words(const faro_slot_t *slot, volatile faro_slot_t *copy)
{
    copy->metadata = slot->metadata;
    copy->payload = slot->payload;
    copy->metadata_size = slot->metadata_size;
    copy->payload_size = slot->payload_size;
    copy->internal[0] = slot->internal[0];
    copy->internal[1] = slot->internal[1];
    copy->internal[2] = slot->internal[2];
    copy->internal[3] = slot->internal[3];
    copy->internal[4] = slot->internal[4];
    copy->internal[5] = slot->internal[5];
    copy->reserved[0] = slot->reserved[0];
    copy->reserved[1] = slot->reserved[1];
}

static inline faro_status_t faro_writer_reserve_inline(faro_writer_t *writer, uint32_t partition,
                                                       size_t metadata_size, size_t payload_size,
                                                       faro_slot_t *slot)
{
    if (FARO_LIKELY(faro_slot_try_open(writer, partition, metadata_size, payload_size, slot))) {
        return FARO_OK;
    }
    faro_slot_t copy;
    const faro_status_t status = faro_writer_reserve(writer, partition, metadata_size, payload_size,
                                                     slot != NULL ? &copy : NULL);
    return faro_slot_hand_over(status, &copy, slot);
}

static inline faro_status_t faro_shuffler_reserve_inline(faro_shuffler_t *shuffler,
                                                         uint32_t partition, size_t metadata_size,
                                                         size_t payload_size, faro_slot_t *slot)
{
    if (FARO_LIKELY(faro_writer_is_cached(shuffler) &&
                    faro_slot_try_open(faro_writer_cache[0].writer, partition, metadata_size,
                                       payload_size, slot))) {
        return FARO_OK;
    }
    faro_slot_t copy;
    const faro_status_t status = faro_shuffler_reserve(shuffler, partition, metadata_size,
                                                       payload_size, slot != NULL ? &copy : NULL);
    return faro_slot_hand_over(status, &copy, slot);
}

static inline faro_status_t faro_shuffler_commit_inline(faro_shuffler_t *shuffler,
                                                        faro_slot_t *slot)
{
    if (FARO_LIKELY(faro_slot_try_close(shuffler, slot))) {
        return FARO_OK;
    }
    if (slot == NULL) {
        return faro_shuffler_commit(shuffler, NULL);
    }
    faro_slot_t copy;
    faro_slot_copy_by_words(slot, &copy);
    const faro_status_t status = faro_shuffler_commit(shuffler, &copy);
    *slot = copy;
    return status;
}

static inline faro_status_t faro_reader_next_inline(faro_reader_t *reader, faro_message_t *message)
{
    if (FARO_LIKELY(faro_reader_try_next(reader, message))) {
        return FARO_OK;
    }
    faro_message_t copy;
    const faro_status_t status = faro_reader_next(reader, message != NULL ? &copy : NULL);
    if (status == FARO_OK && message != NULL) {
        *message = copy;
    }
    return status;
}

#if defined(__OPTIMIZE__) && !defined(FARO_NO_INLINE)
#define faro_writer_reserve(...) faro_writer_reserve_inline(__VA_ARGS__)
#define faro_shuffler_reserve(...) faro_shuffler_reserve_inline(__VA_ARGS__)
#define faro_shuffler_commit(...) faro_shuffler_commit_inline(__VA_ARGS__)
#define faro_reader_next(...) faro_reader_next_inline(__VA_ARGS__)
#endif

FARO_END_DECLS

#endif
