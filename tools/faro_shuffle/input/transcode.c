/* A source that converts text to UTF-8. */
#include "decode.h"
#include "signature.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>

/* No character or shift sequence is longer. */
enum { LONGEST_SEQUENCE = 16 };

typedef struct transcoder {
    source_t source;
    const char *encoding;
    iconv_t converter;
    uint64_t offset;
} transcoder_t;

static faro_status_t produce(source_t *source, char *to, size_t room, size_t *produced)
{
    transcoder_t *self = (transcoder_t *)source;
    source_t *inner = source->inner;
    faro_text_t input;
    bool last;
    const faro_status_t status = source_peek(inner, LONGEST_SEQUENCE, &input, &last);
    if (status != FARO_OK) {
        return status;
    }
    /* NULL asks for a last character that was held back in case an accent followed. */
    char *from = input.size > 0 ? inner->buffer + inner->begin : NULL;
    char *next = to;
    size_t left = input.size;
    const bool stopped = iconv(self->converter, &from, &left, &next, &room) == (size_t)-1;
    self->offset += input.size - left;
    if (stopped && (errno == EILSEQ || (errno == EINVAL && last))) {
        return faro_fail(FARO_ERR_INVALID,
                         "it is not %s at byte %" PRIu64 "; try --encoding NAME or --raw",
                         self->encoding, self->offset);
    }
    source_consume(inner, input.size - left);
    source->ended = input.size == 0 && !stopped;
    *produced = (size_t)(next - to);
    return FARO_OK;
}

static void close_transcoder(source_t *source)
{
    (void)iconv_close(((transcoder_t *)source)->converter);
}

faro_status_t decode_text(const char *encoding, bool by_mark, source_t **source)
{
    static const source_ops_t ops = {produce, close_transcoder};
    faro_text_t start;
    const faro_status_t status = source_await(*source, SIGNATURE_SIZE, &start);
    if (status != FARO_OK) {
        return status;
    }
    const char *marked = by_mark ? signature_encoding(start) : NULL;
    if (marked != NULL) {
        encoding = strcmp(marked, "UTF-8") != 0 ? marked : NULL;
    }
    if (encoding == NULL) {
        return FARO_OK;
    }
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) {
        return faro_fail_errno(errno, "cannot convert from %s", encoding);
    }
    transcoder_t *self = source_wrap(&ops, sizeof *self, source);
    if (self == NULL) {
        (void)iconv_close(converter);
        return faro_fail_no_memory("a decoder");
    }
    self->encoding = encoding;
    self->converter = converter;
    return FARO_OK;
}
