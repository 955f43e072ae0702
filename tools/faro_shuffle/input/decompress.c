/* Sources that decompress. libarchive does that for all but gzip, whose CRC it does not check. */
#include "decode.h"
#include "signature.h"

#include <limits.h>
#include <stdlib.h>

#ifdef HAVE_ZLIB
#define ZLIB_CONST
#include <zlib.h>
#endif
#ifdef HAVE_LIBARCHIVE
#include <archive.h>
#endif

__attribute__((unused)) static faro_status_t damaged(const char *name, const char *reason)
{
    return faro_fail(FARO_ERR_INVALID, "cannot decompress its %s data: %s", name,
                     reason != NULL ? reason : "it is damaged or cut short");
}

#ifdef HAVE_ZLIB
typedef struct gzip {
    source_t source;
    z_stream stream;
    bool between_members;
} gzip_t;

static faro_status_t produce_gzip(source_t *source, char *to, size_t room, size_t *produced)
{
    gzip_t *self = (gzip_t *)source;
    faro_text_t input;
    bool last;
    const faro_status_t status = source_peek(source->inner, 1, &input, &last);
    if (status != FARO_OK) {
        return status;
    }
    if (self->between_members && (input.size == 0 || input.data[0] == '\0')) {
        /* Tapes and some archivers pad a file with zeros. */
        source_consume(source->inner, MIN_OF(input.size, 1));
        source->ended = input.size == 0;
        return FARO_OK;
    }
    z_stream *stream = &self->stream;
    stream->next_in = (const Bytef *)input.data;
    stream->avail_in = (uInt)input.size;
    stream->next_out = (Bytef *)to;
    stream->avail_out = (uInt)MIN_OF(room, UINT_MAX);
    const int result = inflate(stream, Z_NO_FLUSH);
    source_consume(source->inner, input.size - stream->avail_in);
    *produced = (size_t)((char *)stream->next_out - to);
    self->between_members = result == Z_STREAM_END;
    const bool sound = (self->between_members ? inflateReset(stream) : result) == Z_OK;
    return sound ? FARO_OK : damaged("gzip", stream->msg);
}

static void close_gzip(source_t *source)
{
    (void)inflateEnd(&((gzip_t *)source)->stream);
}

static faro_status_t open_gzip(const char *name, source_t **source)
{
    enum { GZIP_WRAPPER = 16 };
    static const source_ops_t ops = {produce_gzip, close_gzip};
    gzip_t *self = source_wrap(&ops, sizeof *self, source);
    return self != NULL && inflateInit2(&self->stream, GZIP_WRAPPER + MAX_WBITS) == Z_OK
               ? FARO_OK
               : faro_fail_no_memory(name);
}
#else
#define open_gzip NULL
#endif

#ifdef HAVE_LIBARCHIVE
typedef struct unpacker {
    source_t source;
    const char *name;
    struct archive *archive;
    /* The compressed bytes that the library has been given. */
    int64_t supplied;
    /* Of the source below. */
    faro_failure_t failure;
} unpacker_t;

/* The library cannot be told to come back later, so this waits for a silent pipe. */
static la_ssize_t supply(struct archive *archive, void *argument, const void **bytes)
{
    (void)archive;
    unpacker_t *self = argument;
    faro_text_t input;
    const faro_status_t status = source_await(self->source.inner, 1, &input);
    if (status != FARO_OK) {
        faro_failure_keep_first(&self->failure, status);
        return ARCHIVE_FATAL;
    }
    source_consume(self->source.inner, input.size);
    self->supplied += (int64_t)input.size;
    *bytes = input.data;
    return (la_ssize_t)input.size;
}

static faro_status_t unpacker_failure(const unpacker_t *self)
{
    return self->failure.status != FARO_OK
               ? faro_failure_raise(&self->failure)
               : damaged(self->name, archive_error_string(self->archive));
}

/* At bytes that start no member, some of the library's filters report the end of the data. */
static faro_status_t end_unpacking(unpacker_t *self)
{
    const bool took_all = archive_filter_bytes(self->archive, -1) == self->supplied;
    const void *more;
    self->source.ended = true;
    return took_all && supply(self->archive, self, &more) == 0 && self->failure.status == FARO_OK
               ? FARO_OK
               : unpacker_failure(self);
}

static faro_status_t produce_unpacked(source_t *source, char *to, size_t room, size_t *produced)
{
    unpacker_t *self = (unpacker_t *)source;
    const la_ssize_t size = archive_read_data(self->archive, to, room);
    if (size < 0) {
        return unpacker_failure(self);
    }
    *produced = (size_t)size;
    return size > 0 ? FARO_OK : end_unpacking(self);
}

static void close_unpacker(source_t *source)
{
    (void)archive_read_free(((unpacker_t *)source)->archive);
}

static faro_status_t open_unpacker(const char *name, source_t **source)
{
    static const source_ops_t ops = {produce_unpacked, close_unpacker};
    unpacker_t *self = source_wrap(&ops, sizeof *self, source);
    if (self == NULL || (self->archive = archive_read_new()) == NULL) {
        return faro_fail_no_memory(name);
    }
    self->name = name;
    const int support = strcmp(name, "zstd") == 0 ? archive_read_support_filter_zstd(self->archive)
                        : strcmp(name, "xz") == 0 ? archive_read_support_filter_xz(self->archive)
                        : strcmp(name, "lz4") == 0
                            ? archive_read_support_filter_lz4(self->archive)
                            : archive_read_support_filter_bzip2(self->archive);
    /* A warning says that the library would start another program. */
    if (support != ARCHIVE_OK) {
        return faro_fail(FARO_ERR_INVALID,
                         "libarchive was built without %s; decompress it to standard input", name);
    }
    if (archive_read_support_format_raw(self->archive) != ARCHIVE_OK ||
        archive_read_support_format_empty(self->archive) != ARCHIVE_OK ||
        archive_read_open(self->archive, self, NULL, supply, NULL) != ARCHIVE_OK ||
        archive_filter_code(self->archive, 0) == ARCHIVE_FILTER_NONE) {
        return unpacker_failure(self);
    }
    struct archive_entry *entry;
    const int result = archive_read_next_header(self->archive, &entry);
    return result == ARCHIVE_OK    ? FARO_OK
           : result == ARCHIVE_EOF ? end_unpacking(self)
                                   : unpacker_failure(self);
}

#else
#define open_unpacker NULL
#endif

faro_status_t decode_compression(source_t **source)
{
    faro_text_t start;
    faro_status_t status = source_await(*source, SIGNATURE_SIZE, &start);
    const char *name = status == FARO_OK ? signature_compression(start) : NULL;
    if (name == NULL) {
        return status;
    }
    const bool is_gzip = strcmp(name, "gzip") == 0;
    faro_status_t (*const openers[])(const char *name, source_t **source) = {open_unpacker,
                                                                             open_gzip};
    if (openers[is_gzip] == NULL) {
        return faro_fail(FARO_ERR_INVALID,
                         "it is compressed with %s, and faro_shuffle was built without %s; "
                         "decompress it to standard input",
                         name, is_gzip ? "zlib" : "libarchive");
    }
    const uint64_t window = signature_window(start);
    status = openers[is_gzip](name, source);
    (*source)->window = window;
    return status;
}
