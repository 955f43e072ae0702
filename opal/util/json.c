/* Writing text into JSON. Whoever owns the stream checks it for errors. */
#include <faro/text.h>

#include <stdint.h>

/* How many bytes the character at `text` has, or 0 if it is not well-formed UTF-8. */
static size_t character_length(const unsigned char *text)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (text[0] < 0x80) {
        return 1;
    }
    if (text[0] < 0xC0 || text[0] >= 0xF8) {
        return 0;
    }
    const size_t length = 2 + (size_t)(text[0] >= 0xE0) + (size_t)(text[0] >= 0xF0);
    uint32_t code = text[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80) {
            return 0;
        }
        code = code << 6 | (text[i] & 0x3FU);
    }
    return code < smallest[length] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)
               ? 0
               : length;
}

void faro_write_json_string(const char *string, FILE *out)
{
    (void)fputc('"', out);
    for (const unsigned char *at = (const unsigned char *)string; *at != '\0';) {
        const size_t length = character_length(at);
        if (length == 0) {
            (void)fputs("\\ufffd", out);
        } else if (*at < ' ' || *at == '"' || *at == '\\') {
            (void)fprintf(out, "\\u%04x", *at);
        } else {
            (void)fwrite(at, 1, length, out);
        }
        at += length > 0 ? length : 1;
    }
    (void)fputc('"', out);
}
