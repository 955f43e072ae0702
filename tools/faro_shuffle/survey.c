/* Looks at the start of every input, before any is shared out. */
#include "survey.h"

#include "csv.h"
#include "decode.h"
#include "key.h"
#include "names.h"
#include "report.h"
#include "signals.h"

#include <inttypes.h>
#include <stdlib.h>

enum { FIRST_SAMPLE_SIZE = 64 * 1024, SAMPLE_GROWTH = 4 };

/* The input that the others are held to. */
typedef struct model {
    uint64_t index;
    bool found;
    format_t format;
} model_t;

/* A silent pipe is waited for, until a signal comes. */
static bool should_retry(faro_status_t *status)
{
    if (*status != FARO_ERR_AGAIN) {
        return false;
    }
    *status = signals_check();
    return *status == FARO_OK;
}

static faro_status_t add_decoder(faro_status_t (*decode)(source_t **source), source_t **source)
{
    faro_status_t status;
    do {
        status = decode(source);
    } while (should_retry(&status));
    return status;
}

faro_status_t survey_open(job_t *job, size_t index, source_t **source)
{
    input_t *input = &job->inputs.items[index];
    faro_buffer_manager_t *manager = faro_buffer_manager(job->team.ctx);
    source_t *opened = input->opened;
    faro_status_t status = FARO_OK;
    input->opened = NULL;
    if (opened == NULL) {
        status = input->is_pipe
                     ? source_open_pipe(manager, input->is_stdin ? NULL : input->path, &opened)
                     : source_open_range(manager, input->path, 0, input->size, &opened);
        if (status == FARO_OK && !job->options->raw) {
            status = add_decoder(decode_compression, &opened);
        }
        if (status == FARO_OK && !job->options->raw && job->format.kind != FORMAT_FIXED) {
            status = add_decoder(decode_text, &opened);
        }
    }
    if (status != FARO_OK) {
        source_close(opened);
        return input_failed(input, status);
    }
    *source = opened;
    return FARO_OK;
}

/* A sample has the same bytes however a pipe has dealt them out. */
static faro_status_t read_head(const job_t *job, size_t index, const head_hints_t *hints,
                               source_t *source, faro_text_t *sample)
{
    const input_t *input = &job->inputs.items[index];
    const size_t largest = job->format.record_size + FIRST_SAMPLE_SIZE;
    faro_status_t status = FARO_ERR_AGAIN;
    for (size_t size = FIRST_SAMPLE_SIZE; status == FARO_ERR_AGAIN;
         size = MIN_OF(size * SAMPLE_GROWTH, largest)) {
        bool last;
        do {
            status = source_peek(source, size + 1, sample, &last);
        } while (should_retry(&status));
        if (status != FARO_OK) {
            return input_failed(input, status);
        }
        const sample_extent_t extent = sample->size <= size ? SAMPLE_WHOLE_FILE
                                       : size == largest    ? SAMPLE_LARGEST
                                                            : SAMPLE_PARTIAL;
        sample->size = MIN_OF(sample->size, size);
        status = head_read(hints, input->path, *sample, extent, &job->surveys[index].head);
    }
    return status;
}

static void note_spaces(const job_t *job, const char *path, faro_text_t header)
{
    csv_fields_t fields = {.rest = header, .delimiter = job->format.delimiter};
    for (faro_text_t field; csv_next_field(&fields, &field) && !fields.done;) {
        if (faro_text_starts_with(fields.rest, faro_text_of(" "))) {
            report_note(
                &job->team,
                "%s: a space follows a delimiter in the header; such a space is part of its "
                "field, and so of a key, and a quote after it is data",
                path);
            return;
        }
    }
}

static faro_status_t adopt(job_t *job, size_t index, faro_text_t header)
{
    const head_t *head = &job->surveys[index].head;
    const char *path = job->inputs.items[index].path;
    job->format.delimiter = head->delimiter;
    if (!job->options->hints.has_header) {
        return FARO_OK;
    }
    const faro_status_t status = key_from_header(job->options->hints.key, header, &job->format);
    if (status != FARO_OK && head->likelier_line != 0) {
        faro_error_set("%s (if line %" PRIu64 " is the header, give --skip %" PRIu64 ")",
                       faro_error_message(), head->likelier_line, head->likelier_line - 1);
    }
    if (status != FARO_OK) {
        return faro_fail_while(status, "%s:%" PRIu64, path, head->header_line);
    }
    note_spaces(job, path, header);
    if (csv_find_untidy(head->delimiter, header) < header.size) {
        report_note(&job->team, "%s:%" PRIu64 ": %s", path, head->header_line,
                    doubt_describe(DOUBT_QUOTE));
    }
    job->header_size = header.size + strlen(head->line_end);
    job->header = malloc(job->header_size);
    if (job->header == NULL) {
        return faro_fail_no_memory("the header");
    }
    memcpy(mempcpy(job->header, header.data, header.size), head->line_end,
           job->header_size - header.size);
    return FARO_OK;
}

static bool same_columns(faro_text_t a, faro_text_t b, char delimiter)
{
    csv_fields_t fields_a = {.rest = a, .delimiter = delimiter};
    csv_fields_t fields_b = {.rest = b, .delimiter = delimiter};
    for (faro_text_t name_a, name_b; csv_next_field(&fields_a, &name_a);) {
        if (!csv_next_field(&fields_b, &name_b) || names_compare(name_a, name_b) == NAMES_DIFFER) {
            return false;
        }
    }
    return fields_b.done;
}

/* Names that are only alike may be two columns that have changed places, as x and X. */
static bool same_key(const job_t *job, faro_text_t header)
{
    format_t format = job->format;
    return key_from_header(job->options->hints.key, header, &format) != FARO_OK ||
           memcmp(format.key, job->format.key, sizeof format.key) == 0;
}

static faro_status_t hold_to_model(const job_t *job, size_t index, faro_text_t header,
                                   const model_t *model)
{
    const head_t *head = &job->surveys[index].head;
    const char *path = job->inputs.items[index].path;
    const char *model_path = job->inputs.items[model->index].path;
    const char delimiter = job->format.delimiter;
    if (job->format.kind == FORMAT_CSV && head->delimiter != delimiter) {
        return faro_fail(FARO_ERR_INVALID,
                         "%s: its fields are separated by %s, and those of %s by %s; the inputs "
                         "must agree (-d names their delimiter)",
                         path, head_delimiter_name(head->delimiter), model_path,
                         head_delimiter_name(delimiter));
    }
    if (job->header_size == 0) {
        return FARO_OK;
    }
    faro_text_t expected = {job->header, job->header_size};
    expected.size = csv_record_end(&(csv_state_t){CSV_OPEN}, delimiter, expected);
    if (!same_columns(header, expected, delimiter) || !same_key(job, header)) {
        shown_t these;
        shown_t those;
        return faro_fail(FARO_ERR_INVALID,
                         "%s:%" PRIu64 ": the header differs from that of %s: it has %s, not %s",
                         path, head->header_line, model_path, names_show(header, delimiter, &these),
                         names_show(expected, delimiter, &those));
    }
    return FARO_OK;
}

/* Makes the input the model, if there is none yet. */
static faro_status_t survey_one(job_t *job, size_t index, model_t *model)
{
    input_t *input = &job->inputs.items[index];
    survey_t *survey = &job->surveys[index];
    source_t *source;
    faro_status_t status = survey_open(job, index, &source);
    if (status != FARO_OK) {
        return status;
    }
    head_hints_t hints = job->options->hints;
    hints.likely_delimiter = model->format.delimiter;
    survey->splittable = !input->is_pipe && source->inner == NULL;
    faro_text_t sample;
    status = read_head(job, index, &hints, source, &sample);
    if (status == FARO_OK && !survey->head.empty) {
        const faro_text_t header = {sample.data + survey->head.header_offset,
                                    survey->head.header_size};
        if (model->found) {
            status = hold_to_model(job, index, header, model);
        } else {
            status = adopt(job, index, header);
            *model = (model_t){index, true, job->format};
        }
    }
    if (input->is_pipe) {
        input->opened = source;
    } else {
        source_close(source);
    }
    return status;
}

static faro_status_t find_model(job_t *job, model_t *model)
{
    team_t *team = &job->team;
    faro_status_t status = FARO_OK;
    const size_t count = team->rank == 0 ? job->inputs.count : 0;
    for (size_t i = 0; i < count && status == FARO_OK && !model->found; i++) {
        status = survey_one(job, i, model);
    }
    status = team_agree(team, status);
    if (status == FARO_OK) {
        status = team_merge(team, sizeof *model, model);
    }
    if (status == FARO_OK && model->found) {
        char *header = job->header;
        job->format = model->format;
        job->header = NULL;
        status = team_broadcast(team, (faro_text_t){header, job->header_size}, &job->header,
                                &job->header_size);
        free(header);
    }
    return status;
}

static faro_status_t survey_the_rest(job_t *job, model_t *model)
{
    team_t *team = &job->team;
    for (size_t i = model->index + 1; model->found && i < job->inputs.count; i++) {
        const size_t surveyor =
            job->inputs.items[i].is_pipe ? 0 : i * (size_t)team->size / job->inputs.count;
        const faro_status_t status =
            surveyor == (size_t)team->rank ? survey_one(job, i, model) : FARO_OK;
        if (status != FARO_OK) {
            return team_agree(team, status);
        }
    }
    return team_agree(team, FARO_OK);
}

static void note_findings(const job_t *job, size_t index)
{
    const head_t *head = &job->surveys[index].head;
    const char *path = job->inputs.items[index].path;
    if (head->empty) {
        report_note(&job->team, "%s: it is empty", path);
    }
    if (head->sep_line) {
        report_note(&job->team, "%s:1: dropped the sep= line", path);
    }
    const head_hints_t *hints = &job->options->hints;
    if (head->outgrown && key_has_names(hints->key)) {
        report_note(
            &job->team,
            "%s:%" PRIu64 ": every row has more fields than this header has names, which "
            "are matched from the left; if that is wrong, give -k a number, or -d or --skip",
            path, head->header_line);
    }
    if (head->title_lines > 0) {
        report_note(&job->team,
                    "%s:%" PRIu64 ": took this for the header, and dropped %" PRIu64
                    " title line%s above it (--skip sets how many)",
                    path, head->header_line, head->title_lines, head->title_lines == 1 ? "" : "s");
    }
}

faro_status_t survey_inputs(job_t *job)
{
    const size_t count = job->inputs.count;
    model_t model = {0};
    job->format = job->options->format;
    faro_status_t status = team_allocate(&job->team, count, sizeof *job->surveys, &job->surveys);
    if (status == FARO_OK) {
        status = find_model(job, &model);
    }
    if (status == FARO_OK) {
        status = survey_the_rest(job, &model);
    }
    if (status == FARO_OK) {
        status = team_merge(&job->team, count * sizeof *job->surveys, job->surveys);
    }
    for (size_t i = 0; status == FARO_OK && i < count; i++) {
        note_findings(job, i);
    }
    return status;
}
