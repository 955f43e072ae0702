/* Laying out a message's payload, and finding the buffers of a received one. */
#include "shuffler/table/format/message.h"

/* What the widest values need. */
enum { ALIGNMENT = 16 };

typedef struct extent {
    uint64_t length : 63;
    uint64_t has_validity : 1;
    uint64_t data_size;
} extent_t;

static size_t extents_size(const faro_field_t *field)
{
    size_t size = 0;
    for (const faro_field_t *f = field; f < faro_field_sibling(field); f = faro_field_next(f)) {
        size += sizeof(extent_t);
    }
    return size;
}

size_t faro_table_payload_size(const faro_field_t *field, const faro_sink_t *sinks)
{
    size_t size = 0;
    for (const faro_field_t *f = field; f < faro_field_sibling(field); f = faro_field_next(f)) {
        size_t sizes[FARO_SINK_BUFFERS];
        faro_sink_sizes(f, &sinks[f - field], sizes);
        size += sizeof(extent_t);
        for (size_t i = 0; i < FARO_SINK_BUFFERS; i++) {
            size += faro_align_up(sizes[i], ALIGNMENT);
        }
    }
    return size;
}

void faro_table_payload_open(const faro_field_t *field, faro_sink_t *sinks, void *payload)
{
    extent_t *extent = payload;
    char *next = (char *)payload + extents_size(field);
    for (const faro_field_t *f = field; f < faro_field_sibling(field); f = faro_field_next(f)) {
        faro_sink_t *sink = &sinks[f - field];
        size_t sizes[FARO_SINK_BUFFERS];
        faro_sink_sizes(f, sink, sizes);
        *extent++ = (extent_t){sink->length & INT64_MAX, sink->has_validity, sink->data_size};
        *sink = (faro_sink_t){.data_capacity = sink->data_size, .has_validity = sink->has_validity};
        for (size_t i = 0; i < FARO_SINK_BUFFERS; i++) {
            sink->buffers[i] = next;
            next += faro_align_up(sizes[i], ALIGNMENT);
            if (sizes[i] % ALIGNMENT != 0) {
                memset(next - ALIGNMENT, 0, ALIGNMENT);
            }
        }
        if (f->layout == FARO_LAYOUT_BINARY || f->layout == FARO_LAYOUT_LIST) {
            faro_store_size(sink->buffers[FARO_SINK_VALUES], f->width, 0, 0);
        }
    }
}

static bool parse_extents(const faro_field_t *field, faro_text_t payload, faro_sink_t *sinks)
{
    if (payload.size < extents_size(field)) {
        return false;
    }
    const extent_t *extent = (const void *)payload.data;
    for (const faro_field_t *f = field; f < faro_field_sibling(field); f = faro_field_next(f)) {
        if (extent->has_validity && !faro_field_has_validity(f)) {
            return false;
        }
        sinks[f - field] = (faro_sink_t){.length = extent->length,
                                         .data_size = extent->data_size,
                                         .has_validity = extent->has_validity};
        extent++;
    }
    return faro_sinks_find_overflow(field, sinks) == NULL &&
           faro_table_payload_size(field, sinks) == payload.size;
}

faro_status_t faro_table_payload_parse(const faro_field_t *field, faro_text_t payload,
                                       faro_sink_t *sinks)
{
    if (!parse_extents(field, payload, sinks)) {
        return faro_fail(FARO_ERR_CORRUPT, "its buffers do not add up to its size");
    }
    /* Sinks are made for writing, so their pointers are not const. */
    char *next;
    memcpy(&next, &payload.data, sizeof next);
    next += extents_size(field);
    for (const faro_field_t *f = field; f < faro_field_sibling(field); f = faro_field_next(f)) {
        faro_sink_t *sink = &sinks[f - field];
        size_t sizes[FARO_SINK_BUFFERS];
        faro_sink_sizes(f, sink, sizes);
        for (size_t i = 0; i < FARO_SINK_BUFFERS; i++) {
            sink->buffers[i] = next;
            next += faro_align_up(sizes[i], ALIGNMENT);
        }
        if ((f->layout == FARO_LAYOUT_BINARY || f->layout == FARO_LAYOUT_LIST) &&
            faro_load_size(sink->buffers[FARO_SINK_VALUES], f->width, sink->length) !=
                (f->layout == FARO_LAYOUT_LIST ? sink[1].length : sink->data_size)) {
            return faro_fail(FARO_ERR_CORRUPT, "its offsets do not end where their data does");
        }
    }
    return FARO_OK;
}
