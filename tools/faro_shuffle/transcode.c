/* A source that turns UTF-16 and UTF-32 into UTF-8, and the refusal of what is not text. */
#include "decode.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>

/* Enough to recognise an input by. */
enum { START_SIZE = 512, UTF16_SAMPLE_SIZE = 32, LONGEST_CHARACTER = 4 };

typedef struct signature {
    faro_text_t magic;
    const char *name;
    size_t offset;
} signature_t;

typedef struct transcoder {
    source_t source;
    const char *encoding;
    iconv_t converter;
    uint64_t offset;
} transcoder_t;

/* UTF-32LE's mark starts like UTF-16LE's, so it comes first. */
static const signature_t encodings[] = {
    {FARO_TEXT_LITERAL("\xff\xfe\0\0"), .name = "UTF-32LE"},
    {FARO_TEXT_LITERAL("\0\0\xfe\xff"), .name = "UTF-32BE"},
    {FARO_TEXT_LITERAL("\xff\xfe"), .name = "UTF-16LE"},
    {FARO_TEXT_LITERAL("\xfe\xff"), .name = "UTF-16BE"},
};

static const signature_t foreign[] = {
    {FARO_TEXT_LITERAL("PK\3\4"), .name = "a zip archive or a workbook"},
    {FARO_TEXT_LITERAL("\xd0\xcf\x11\xe0\xa1\xb1"), .name = "an Excel workbook"},
    {FARO_TEXT_LITERAL("\xfd\x37zXZ\0"), .name = "compressed with xz"},
    {FARO_TEXT_LITERAL("1AY&SY"), .name = "compressed with bzip2", .offset = sizeof "BZh9" - 1},
    {FARO_TEXT_LITERAL("7z\xbc\xaf\x27\x1c"), .name = "a 7z archive"},
    {FARO_TEXT_LITERAL("ustar\0"), .name = "a tar archive", .offset = 257},
    {FARO_TEXT_LITERAL("ustar  \0"), .name = "a tar archive", .offset = 257},
    /* The outer layer has been removed by now. */
    {FARO_TEXT_LITERAL("\x1f\x8b\x08"), .name = "compressed twice"},
    {FARO_TEXT_LITERAL("\x28\xb5\x2f\xfd"), .name = "compressed twice"},
    {FARO_TEXT_LITERAL("\x04\x22\x4d\x18"), .name = "compressed with lz4"},
    {FARO_TEXT_LITERAL("PAR1\x15"), .name = "a Parquet file"},
};

static const char *recognise(faro_text_t start, const signature_t *signatures, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const faro_text_t there = faro_text_from(start, MIN_OF(signatures[i].offset, start.size));
        if (faro_text_starts_with(there, signatures[i].magic)) {
            return signatures[i].name;
        }
    }
    return NULL;
}

/* In UTF-16, every other byte of ASCII is zero. */
static bool looks_like_utf16(faro_text_t start)
{
    const size_t size = MIN_OF(start.size, (size_t)UTF16_SAMPLE_SIZE);
    size_t zeros[2] = {0, 0};
    for (size_t i = 0; i < size; i++) {
        zeros[i % 2] += start.data[i] == '\0';
    }
    const size_t most = MAX_OF(zeros[0], zeros[1]);
    return MIN_OF(zeros[0], zeros[1]) == 0 && most >= 3 && most * 3 >= size;
}

static faro_status_t refuse_foreign(faro_text_t start)
{
    const char *what = recognise(start, foreign, COUNT_OF(foreign));
    if (what != NULL) {
        return faro_fail(FARO_ERR_INVALID,
                         "it is %s; unpack it or export it as text first (--raw reads it as it is)",
                         what);
    }
    if (looks_like_utf16(start)) {
        return faro_fail(FARO_ERR_INVALID,
                         "it looks like UTF-16 with no byte-order mark; convert it with iconv "
                         "first (--raw reads it as it is)");
    }
    return FARO_OK;
}

static faro_status_t produce(source_t *source, char *to, size_t room, size_t *produced)
{
    transcoder_t *self = (transcoder_t *)source;
    source_t *inner = source->inner;
    faro_text_t input;
    bool last;
    const faro_status_t status = source_peek(inner, LONGEST_CHARACTER, &input, &last);
    if (status != FARO_OK) {
        return status;
    }
    char *from = inner->buffer + inner->begin;
    char *next = to;
    size_t left = input.size;
    const bool stopped = iconv(self->converter, &from, &left, &next, &room) == (size_t)-1;
    self->offset += input.size - left;
    if (stopped && (errno == EILSEQ || (errno == EINVAL && last))) {
        return faro_fail(FARO_ERR_INVALID,
                         "it starts with the byte-order mark of %s, but is not %s at byte %" PRIu64
                         " (--raw reads it as it is)",
                         self->encoding, self->encoding, self->offset);
    }
    source_consume(inner, input.size - left);
    source->ended = last && left == 0;
    *produced = (size_t)(next - to);
    return FARO_OK;
}

static void close_transcoder(source_t *source)
{
    (void)iconv_close(((transcoder_t *)source)->converter);
}

faro_status_t decode_text(source_t **source)
{
    static const source_ops_t ops = {produce, close_transcoder};
    faro_text_t start;
    bool last;
    const faro_status_t status = source_peek(*source, START_SIZE, &start, &last);
    if (status != FARO_OK) {
        return status;
    }
    const char *encoding = recognise(start, encodings, COUNT_OF(encodings));
    if (encoding == NULL) {
        return refuse_foreign(start);
    }
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) {
        return faro_fail_errno(errno, "cannot convert from %s", encoding);
    }
    transcoder_t *self = malloc(sizeof *self);
    if (self == NULL) {
        (void)iconv_close(converter);
        return faro_fail_no_memory("a decoder");
    }
    *self = (transcoder_t){{.ops = &ops, .inner = *source, .manager = (*source)->manager},
                           .encoding = encoding,
                           .converter = converter};
    *source = &self->source;
    return FARO_OK;
}
