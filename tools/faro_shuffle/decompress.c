/* Sources that decompress gzip and zstd. */
#include "decode.h"

#include <limits.h>
#include <stdlib.h>

#ifdef HAVE_ZLIB
#define ZLIB_CONST
#include <zlib.h>
#endif
#ifdef HAVE_ZSTD
#include <zstd.h>
#endif

/* One call to a library: what it is given, and what it did. */
typedef struct step {
    faro_text_t input;
    char *output;
    size_t room;
    size_t consumed;
    size_t produced;
    bool member_ended;
} step_t;

typedef struct codec {
    const char *name;
    const char *library;
    /* NULL where the library was missing at build time. `open` gives NULL for lack of memory. */
    void *(*open)(void);
    faro_status_t (*step)(source_t *source, void *stream, step_t *step);
    void (*close)(void *stream);
} codec_t;

typedef struct decompressor {
    source_t source;
    const codec_t *codec;
    void *stream;
    bool between_members;
} decompressor_t;

#ifdef HAVE_ZLIB
static void *gzip_open(void)
{
    enum { GZIP_WRAPPER = 16 };
    z_stream *stream = calloc(1, sizeof *stream);
    if (stream != NULL && inflateInit2(stream, GZIP_WRAPPER + MAX_WBITS) != Z_OK) {
        free(stream);
        return NULL;
    }
    return stream;
}

static faro_status_t gzip_step(source_t *source, void *handle, step_t *step)
{
    (void)source;
    z_stream *stream = handle;
    stream->next_in = (const Bytef *)step->input.data;
    stream->avail_in = (uInt)step->input.size;
    stream->next_out = (Bytef *)step->output;
    stream->avail_out = (uInt)MIN_OF(step->room, UINT_MAX);
    int result = inflate(stream, Z_NO_FLUSH);
    step->consumed = step->input.size - stream->avail_in;
    step->produced = (size_t)((char *)stream->next_out - step->output);
    step->member_ended = result == Z_STREAM_END;
    if (step->member_ended) {
        result = inflateReset(stream);
    }
    if (result != Z_OK && result != Z_BUF_ERROR) {
        return faro_fail(FARO_ERR_INVALID, "%s",
                         stream->msg != NULL ? stream->msg : zError(result));
    }
    return FARO_OK;
}

static void gzip_close(void *stream)
{
    (void)inflateEnd(stream);
    free(stream);
}

static const codec_t gzip = {"gzip", "zlib", gzip_open, gzip_step, gzip_close};
#else
static const codec_t gzip = {.name = "gzip", .library = "zlib"};
#endif

#ifdef HAVE_ZSTD
/* Any window is allowed, since it counts against memory_limit. */
static void *zstd_open(void)
{
    ZSTD_DCtx *stream = ZSTD_createDCtx();
    if (stream != NULL) {
        const ZSTD_bounds bounds = ZSTD_dParam_getBounds(ZSTD_d_windowLogMax);
        (void)ZSTD_DCtx_setParameter(stream, ZSTD_d_windowLogMax, bounds.upperBound);
    }
    return stream;
}

static faro_status_t zstd_step(source_t *source, void *stream, step_t *step)
{
    ZSTD_inBuffer input = {step->input.data, step->input.size, 0};
    ZSTD_outBuffer output = {step->output, step->room, 0};
    const size_t result = ZSTD_decompressStream(stream, &output, &input);
    if (ZSTD_isError(result)) {
        return faro_fail(FARO_ERR_INVALID, "%s", ZSTD_getErrorName(result));
    }
    step->consumed = input.pos;
    step->produced = output.pos;
    step->member_ended = result == 0;
    return source_account(source, source->capacity + ZSTD_sizeof_DCtx(stream));
}

static void zstd_close(void *stream)
{
    (void)ZSTD_freeDCtx(stream);
}

static const codec_t zstd = {"zstd", "libzstd", zstd_open, zstd_step, zstd_close};
#else
static const codec_t zstd = {.name = "zstd", .library = "libzstd"};
#endif

static faro_status_t produce(source_t *source, char *to, size_t room, size_t *produced)
{
    decompressor_t *self = (decompressor_t *)source;
    step_t step = {.output = to, .room = room};
    bool last;
    faro_status_t status = source_peek(source->inner, 1, &step.input, &last);
    if (status != FARO_OK) {
        return status;
    }
    if (self->between_members && (step.input.size == 0 || step.input.data[0] == '\0')) {
        /* Tapes and some archivers pad a file with zeros. */
        source_consume(source->inner, MIN_OF(step.input.size, 1));
        source->ended = step.input.size == 0;
        return FARO_OK;
    }
    status = self->codec->step(source, self->stream, &step);
    if (status != FARO_OK) {
        return faro_fail_while(status, "cannot decompress its %s data", self->codec->name);
    }
    if (step.input.size == 0 && step.produced == 0 && !step.member_ended) {
        return faro_fail(FARO_ERR_INVALID, "its %s data is cut short", self->codec->name);
    }
    source_consume(source->inner, step.consumed);
    self->between_members = step.member_ended;
    *produced = step.produced;
    return FARO_OK;
}

static void close_decompressor(source_t *source)
{
    const decompressor_t *self = (decompressor_t *)source;
    self->codec->close(self->stream);
}

static const codec_t *recognise(faro_text_t start)
{
    if (faro_text_starts_with(start, faro_text_of("\x1f\x8b\x08"))) {
        return &gzip;
    }
    /* A skippable frame, such as pzstd starts with, has one of sixteen magic numbers. */
    const bool skippable =
        start.size >= 4 && (start.data[0] & 0xf0) == 0x50 &&
        faro_text_starts_with(faro_text_from(start, 1), faro_text_of("\x2a\x4d\x18"));
    return skippable || faro_text_starts_with(start, faro_text_of("\x28\xb5\x2f\xfd")) ? &zstd
                                                                                       : NULL;
}

faro_status_t decode_compression(source_t **source)
{
    static const source_ops_t ops = {produce, close_decompressor};
    faro_text_t start;
    bool last;
    const faro_status_t status = source_peek(*source, 4, &start, &last);
    const codec_t *codec = status == FARO_OK ? recognise(start) : NULL;
    if (codec == NULL) {
        return status;
    }
    if (codec->open == NULL) {
        return faro_fail(FARO_ERR_INVALID,
                         "it is compressed with %s, and faro_shuffle was built without %s; "
                         "decompress it to standard input",
                         codec->name, codec->library);
    }
    decompressor_t *self = malloc(sizeof *self);
    void *stream = self != NULL ? codec->open() : NULL;
    if (stream == NULL) {
        free(self);
        return faro_fail_no_memory("a decompressor");
    }
    *self = (decompressor_t){{.ops = &ops, .inner = *source, .manager = (*source)->manager},
                             .codec = codec,
                             .stream = stream};
    *source = &self->source;
    return FARO_OK;
}
