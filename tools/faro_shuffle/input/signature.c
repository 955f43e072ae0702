/* What a file is, by its first bytes. */
#include "signature.h"

#include "tools/faro_shuffle/csv/delimiter.h"
#include "tools/faro_shuffle/csv/grammar.h"

#include <endian.h>

#define UNPACK_IT "; unpack it or export it as text first"
#define USE_PYTHON "; python -m faro repartitions such files"
#define OR_RAW " (--raw reads it as it is)"
#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"

typedef struct signature {
    faro_text_t magic;
    const char *name;
    size_t offset;
} signature_t;

static const signature_t compressions[] = {
    {FARO_TEXT_LITERAL("\x1f\x8b\x08"), .name = "gzip"},
    {FARO_TEXT_LITERAL(ZSTD_MAGIC), .name = "zstd"},
    /* A skippable frame, such as pzstd starts with. The first byte has sixteen values. */
    {FARO_TEXT_LITERAL("\x2a\x4d\x18"), .name = "zstd", .offset = 1},
    {FARO_TEXT_LITERAL("\xfd\x37zXZ\0"), .name = "xz"},
    /* After "BZh9", which could be text: a block, or the end of an empty member. */
    {FARO_TEXT_LITERAL("1AY&SY"), .name = "bzip2", .offset = 4},
    {FARO_TEXT_LITERAL("\x17\x72\x45\x38\x50\x90"), .name = "bzip2", .offset = 4},
    {FARO_TEXT_LITERAL("\x04\x22\x4d\x18"), .name = "lz4"},
    {FARO_TEXT_LITERAL("\x02\x21\x4c\x18"), .name = "lz4"},
};

/* UTF-32LE's mark starts like UTF-16LE's, so it comes first. */
static const signature_t encodings[] = {
    {FARO_TEXT_LITERAL("\xff\xfe\0\0"), .name = "UTF-32LE"},
    {FARO_TEXT_LITERAL("\0\0\xfe\xff"), .name = "UTF-32BE"},
    {FARO_TEXT_LITERAL("\xff\xfe"), .name = "UTF-16LE"},
    {FARO_TEXT_LITERAL("\xfe\xff"), .name = "UTF-16BE"},
    {FARO_TEXT_LITERAL(CSV_BYTE_ORDER_MARK), .name = "UTF-8"},
};

static const signature_t binaries[] = {
    {FARO_TEXT_LITERAL("PAR1\x15"), .name = "a Parquet file" USE_PYTHON},
    {FARO_TEXT_LITERAL("ARROW1\0"), .name = "an Arrow file" USE_PYTHON},
    {FARO_TEXT_LITERAL("\xff\xff\xff\xff"), .name = "an Arrow stream" USE_PYTHON},
    {FARO_TEXT_LITERAL("Obj\1"), .name = "an Avro file" UNPACK_IT},
    {FARO_TEXT_LITERAL("ORC\n"), .name = "an ORC file" UNPACK_IT},
    {FARO_TEXT_LITERAL("\x89HDF"), .name = "an HDF5 file" UNPACK_IT},
    {FARO_TEXT_LITERAL("SQLite format 3\0"), .name = "an SQLite database" UNPACK_IT},
    {FARO_TEXT_LITERAL("%PDF-"), .name = "a PDF document" UNPACK_IT},
    {FARO_TEXT_LITERAL("PK\3\4"), .name = "a zip archive or a workbook" UNPACK_IT},
    {FARO_TEXT_LITERAL("\xd0\xcf\x11\xe0\xa1\xb1"), .name = "an Excel workbook" UNPACK_IT},
    {FARO_TEXT_LITERAL("7z\xbc\xaf\x27\x1c"), .name = "a 7z archive" UNPACK_IT},
    {FARO_TEXT_LITERAL("ustar\0"), .name = "a tar archive" UNPACK_IT, .offset = 257},
    {FARO_TEXT_LITERAL("ustar  \0"), .name = "a tar archive" UNPACK_IT, .offset = 257},
};

static const signature_t markups[] = {
    {FARO_TEXT_LITERAL("<?xml"), .name = "XML"},
    {FARO_TEXT_LITERAL("<!DOCTYPE"), .name = "HTML or XML"},
    {FARO_TEXT_LITERAL("<!doctype"), .name = "HTML"},
    {FARO_TEXT_LITERAL("<html"), .name = "HTML"},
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

const char *signature_compression(faro_text_t start)
{
    return recognise(start, compressions, COUNT_OF(compressions));
}

/* RFC 8878, 3.1.1.1. A frame of one segment has its own size in place of the window's. */
static uint64_t zstd_window(faro_text_t start)
{
    enum { FLAGS = 4, SIZE = 5, LONGEST = 9, SINGLE_SEGMENT = 0x20 };
    /* A skippable frame may come first. */
    const uint8_t *frame = memmem(start.data, start.size, ZSTD_MAGIC, strlen(ZSTD_MAGIC));
    if (frame == NULL || start.data + start.size - (const char *)frame < LONGEST) {
        return 0;
    }
    if ((frame[FLAGS] & SINGLE_SEGMENT) == 0) {
        return (uint64_t)(8 + frame[SIZE] % 8) << (7 + frame[SIZE] / 8);
    }
    uint32_t size;
    memcpy(&size, frame + SIZE, sizeof size);
    const bool has_four_bytes = frame[FLAGS] >> 6 >= 2;
    return has_four_bytes ? le32toh(size) : 0;
}

/* The .xz format, 3.1 and 5.3.1: the last filter in a block's header is LZMA2, with one byte for
 * the size of its dictionary. */
static uint64_t xz_window(faro_text_t start)
{
    enum { BLOCK = 12, LZMA2 = 0x21 };
    const uint8_t *bytes = (const uint8_t *)start.data;
    const size_t end = start.size > BLOCK ? MIN_OF(BLOCK + 4U * bytes[BLOCK], start.size) : 0;
    for (size_t at = end; at-- > BLOCK + 3;) {
        if (bytes[at - 2] == LZMA2 && bytes[at - 1] == 1) {
            return (uint64_t)(2 + bytes[at] % 2) << (11 + bytes[at] % 64 / 2);
        }
    }
    return 0;
}

uint64_t signature_window(faro_text_t start)
{
    const char *name = signature_compression(start);
    if (name != NULL && strcmp(name, "zstd") == 0) {
        return zstd_window(start);
    }
    return name != NULL && strcmp(name, "xz") == 0 ? xz_window(start) : 0;
}

const char *signature_encoding(faro_text_t start)
{
    return recognise(start, encodings, COUNT_OF(encodings));
}

faro_status_t signature_check_text(faro_text_t start)
{
    const char *what = signature_compression(start) != NULL
                           ? "compressed twice" UNPACK_IT
                           : recognise(start, binaries, COUNT_OF(binaries));
    if (what != NULL) {
        return faro_fail(FARO_ERR_INVALID, "it is %s" OR_RAW, what);
    }
    /* In UTF-16 a line end has a zero of its own, which may follow it. */
    start.size = MIN_OF(start.size, (size_t)SIGNATURE_SIZE);
    if (memchr(start.data, '\0', MIN_OF(csv_line_end(start) + 2, start.size)) != NULL) {
        return faro_fail(FARO_ERR_INVALID,
                         "its first line has a zero byte, so it is binary data, or text that "
                         "needs --encoding, such as UTF-16LE" OR_RAW);
    }
    return FARO_OK;
}

static faro_text_t without_leading(faro_text_t text, const char *set)
{
    return faro_text_from(text, csv_skip_any(text, 0, set));
}

/* A column's name may be in brackets too, but then no quote, brace or line end follows them. */
static bool is_json(faro_text_t start)
{
    if (start.size == 0 || (start.data[0] != '{' && start.data[0] != '[')) {
        return false;
    }
    const faro_text_t line = faro_text_trim(faro_text_slice(start, 0, csv_line_end(start)));
    const faro_text_t inside = without_leading(line, "{[ \t");
    if (inside.size == 0 || without_leading(inside, "\"'}").size < inside.size) {
        return true;
    }
    /* An array that starts with a number, and closes only at the end of the line. */
    const char *closing = memchr(inside.data, ']', inside.size);
    const size_t after_number = without_leading(inside, "-+.0123456789eE").size;
    return line.data[0] == '[' && after_number > 0 && after_number < inside.size &&
           inside.data[inside.size - after_number] == ',' &&
           (closing == NULL || line.data[line.size - 1] == ']');
}

/* A first field may start with an angle bracket too, but then a delimiter follows in its line, or
 * no element ends. */
static bool is_xml(faro_text_t start)
{
    const char *closing = memchr(start.data, '>', start.size);
    if (closing == NULL || start.data[0] != '<') {
        return false;
    }
    const faro_text_t rest = faro_text_from(start, (size_t)(closing - start.data) + 1);
    if (delimiter_any_in(faro_text_slice(rest, 0, csv_line_end(rest)))) {
        return false;
    }
    return memmem(start.data, start.size, "</", 2) != NULL ||
           memmem(start.data, start.size, "/>", 2) != NULL;
}

faro_status_t signature_check_table(faro_text_t start)
{
    start = without_leading(start, CSV_BYTE_ORDER_MARK " \t\r\n");
    if (is_json(start)) {
        return faro_fail(FARO_ERR_INVALID,
                         "it is JSON or JSON Lines, not delimited text; python -m "
                         "faro repartitions JSON Lines" OR_RAW);
    }
    const char *markup = recognise(start, markups, COUNT_OF(markups));
    markup = markup == NULL && is_xml(start) ? "XML" : markup;
    return markup == NULL
               ? FARO_OK
               : faro_fail(FARO_ERR_INVALID, "it is %s, not delimited text" OR_RAW, markup);
}
