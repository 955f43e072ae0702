/* Splits the text of a parameter file into names and values. */
#include "mca/base/param_file.h"

faro_param_file_t faro_param_file_start(const char *bytes, size_t size)
{
    static const char mark[] = "\xEF\xBB\xBF";
    const size_t mark_size = sizeof mark - 1;
    const bool marked = size >= mark_size && memcmp(bytes, mark, mark_size) == 0;
    return (faro_param_file_t){faro_text_from((faro_text_t){bytes, size}, marked ? mark_size : 0),
                               0};
}

static bool has_content(faro_text_t trimmed)
{
    return trimmed.size > 0 && trimmed.data[0] != '#';
}

static bool contains(faro_text_t text, char c)
{
    return memchr(text.data, c, text.size) != NULL;
}

static bool is_name(faro_text_t text)
{
    return text.size > 0 && !contains(text, ' ') && !contains(text, '\t') && !contains(text, '#');
}

static faro_status_t parse_quoted(faro_text_t text, faro_text_t *value)
{
    const char quote = text.data[0];
    faro_text_t rest = faro_text_from(text, 1);
    if (!contains(rest, quote)) {
        return faro_fail(FARO_ERR_INVALID, "the quote is not closed");
    }
    *value = faro_text_take(&rest, quote);
    if (has_content(faro_text_trim(rest))) {
        return faro_fail(FARO_ERR_INVALID, "there is text after the closing quote");
    }
    return FARO_OK;
}

static faro_status_t parse_value(faro_text_t text, faro_text_t *value)
{
    const faro_text_t trimmed = faro_text_trim(text);
    if (trimmed.size > 0 && (trimmed.data[0] == '"' || trimmed.data[0] == '\'')) {
        return parse_quoted(trimmed, value);
    }
    for (size_t i = 1; i < text.size; i++) {
        if (text.data[i] == '#' && faro_is_blank(text.data[i - 1])) {
            text.size = i;
        }
    }
    *value = faro_text_trim(text);
    return FARO_OK;
}

static faro_status_t parse_line(faro_text_t line, faro_text_t *name, faro_text_t *value)
{
    if (contains(line, '\0')) {
        return faro_fail(FARO_ERR_INVALID, "it holds a zero byte, so it is not plain text");
    }
    faro_text_t rest = line;
    *name = faro_text_trim(faro_text_take(&rest, '='));
    if (!contains(line, '=') || !is_name(*name)) {
        return faro_fail(FARO_ERR_INVALID, "expected NAME = VALUE, but found '%.*s'",
                         FARO_TEXT_ARGS(line));
    }
    return parse_value(rest, value);
}

faro_status_t faro_param_file_next(faro_param_file_t *file, faro_text_t *name, faro_text_t *value)
{
    while (file->rest.size > 0) {
        const faro_text_t line = faro_text_trim(faro_text_take(&file->rest, '\n'));
        file->line++;
        if (has_content(line)) {
            return parse_line(line, name, value);
        }
    }
    return FARO_END;
}
