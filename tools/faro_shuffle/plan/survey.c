/* Looks at the start of every input, before any is shared out. */
#include "survey.h"

#include "tools/faro_shuffle/csv/delimiter.h"
#include "tools/faro_shuffle/csv/key.h"
#include "tools/faro_shuffle/csv/records.h"
#include "tools/faro_shuffle/input/decode.h"
#include "tools/faro_shuffle/input/signature.h"

#include <faro/bootstrap.h>

#include <inttypes.h>
#include <stdlib.h>

enum { FIRST_SAMPLE_SIZE = 64 * 1024, SAMPLE_GROWTH = 4 };

/* The input that the others are held to. */
typedef struct model {
    uint64_t index;
    bool found;
    format_t format;
    size_t header_size;
} model_t;

static faro_status_t add_decoders(const options_t *options, source_t **source)
{
    const format_t *format = &options->hints.format;
    faro_status_t status = options->raw ? FARO_OK : decode_compression(source);
    if (status != FARO_OK || format->kind == FORMAT_FIXED) {
        return status;
    }
    faro_text_t start;
    if ((status = decode_text(options->encoding, !options->raw, source)) != FARO_OK ||
        options->raw || (status = source_await(*source, SIGNATURE_SIZE, &start)) != FARO_OK) {
        return status;
    }
    start.size = MIN_OF(start.size, (size_t)SIGNATURE_SIZE);
    status = signature_check_text(start);
    /* With another delimiter than JSON's own, the first column may well be JSON. */
    const char delimiter = format->layout.dialect.delimiter;
    const bool may_be_json = delimiter == '\0' || delimiter == ',';
    return status == FARO_OK && may_be_json ? signature_check_table(start) : status;
}

faro_status_t survey_open(job_t *job, size_t index, source_t **source)
{
    input_t *input = &job->inputs.items[index];
    source_t *opened = input->opened;
    input->opened = NULL;
    if (opened == NULL) {
        faro_status_t status =
            input_open(input, faro_buffer_manager(job->team.ctx), 0, input->size, &opened);
        if (status != FARO_OK || (status = add_decoders(job->options, &opened)) != FARO_OK) {
            source_close(opened);
            return input_failed(input, status);
        }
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
        status = source_await(source, size + 1, sample);
        if (status != FARO_OK) {
            return input_failed(input, status);
        }
        /* The launcher may have given it to another rank, or to none. */
        if (sample->size == 0 && input->is_stdin && faro_launcher_detect(NULL)) {
            return faro_fail(FARO_ERR_INVALID, "standard input is empty on rank 0, which alone "
                                               "reads it; the launcher must give it to that rank");
        }
        const sample_extent_t extent = sample->size <= size ? SAMPLE_WHOLE_FILE
                                       : size == largest    ? SAMPLE_LARGEST
                                                            : SAMPLE_PARTIAL;
        sample->size = MIN_OF(sample->size, size);
        status = head_read(hints, input->path, *sample, extent, &job->surveys[index].head);
    }
    return status;
}

static names_t model_header(const job_t *job)
{
    const csv_dialect_t dialect = job->format.layout.dialect;
    return (names_t){row_at(dialect, (faro_text_t){job->header, job->header_size}).text, dialect};
}

names_t survey_repeatable_header(const job_t *job)
{
    return job->header_size > 0 && job->format.layout.columns > 1 ? model_header(job)
                                                                  : (names_t){0};
}

static faro_status_t adopt(job_t *job, size_t index, names_t header)
{
    const head_t *head = &job->surveys[index].head;
    job->format.layout = head->layout;
    if (job->options->hints.header == HEADER_ABSENT) {
        return FARO_OK;
    }
    const faro_status_t status = key_from_header(job->options->hints.key, header, &job->format);
    if (status != FARO_OK) {
        return faro_fail_while(status, "%s:%" PRIu64, job->inputs.items[index].path,
                               head->header_line);
    }
    job->header_size = header.text.size + strlen(head->line_end);
    job->header = malloc(job->header_size);
    if (job->header == NULL) {
        return faro_fail_no_memory("the header");
    }
    memcpy(mempcpy(job->header, header.text.data, header.text.size), head->line_end,
           job->header_size - header.text.size);
    return FARO_OK;
}

/* Names that are only alike may be two columns that have changed places, as x and X. */
static bool same_key(const job_t *job, names_t header)
{
    format_t format = job->format;
    return key_from_header(job->options->hints.key, header, &format) != FARO_OK ||
           memcmp(format.key, job->format.key, sizeof format.key) == 0;
}

static faro_status_t hold_to_model(job_t *job, size_t index, names_t header, const model_t *model)
{
    head_t *head = &job->surveys[index].head;
    const layout_t *expected = &job->format.layout;
    const char *path = job->inputs.items[index].path;
    const char *model_path = job->inputs.items[model->index].path;
    if (head->layout.dialect.delimiter != expected->dialect.delimiter) {
        return faro_fail(FARO_ERR_INVALID,
                         "%s: its fields are separated by %s, and those of %s by %s; the inputs "
                         "must agree (-d names their delimiter)",
                         path, delimiter_name(head->layout.dialect.delimiter), model_path,
                         delimiter_name(expected->dialect.delimiter));
    }
    if (job->header_size == 0) {
        head->layout.columns = head->layout.width = expected->width;
        return FARO_OK;
    }
    if (!names_agree(header, model_header(job)) || !same_key(job, header)) {
        shown_t these;
        shown_t those;
        return faro_fail(FARO_ERR_INVALID,
                         "%s:%" PRIu64 ": the header differs from that of %s: it has %s, not %s",
                         path, head->header_line, model_path, names_show(header, &these),
                         names_show(model_header(job), &those));
    }
    return FARO_OK;
}

/* Makes the input the model, if there is none yet. */
static faro_status_t take_head(job_t *job, size_t index, faro_text_t sample, model_t *model)
{
    survey_t *survey = &job->surveys[index];
    const head_t *head = &survey->head;
    const names_t header = {{sample.data + head->header_offset, head->header_size},
                            head->layout.dialect};
    const faro_status_t status =
        model->found ? hold_to_model(job, index, header, model) : adopt(job, index, header);
    if (status != FARO_OK) {
        return status;
    }
    if (!model->found) {
        *model = (model_t){index, true, job->format, job->header_size};
    }
    format_t format = job->format;
    format.layout = head->layout;
    survey->header_hash = header.text.size > 0 ? records_hash(&format, header.text) : 0;
    return FARO_OK;
}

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
    hints.likely_delimiter = model->format.layout.dialect.delimiter;
    /* From the middle of a file, one cannot tell whether a line end is escaped. */
    survey->splittable =
        !input->is_pipe && source->inner == NULL && hints.format.layout.dialect.escape == '\0';
    faro_text_t sample;
    status = read_head(job, index, &hints, source, &sample);
    if (status == FARO_OK && !survey->head.empty) {
        status = take_head(job, index, sample, model);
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
    if ((status = team_agree(team, status)) != FARO_OK ||
        (status = team_share(team, sizeof *model, model)) != FARO_OK || !model->found) {
        return status;
    }
    job->format = model->format;
    job->header_size = model->header_size;
    if (team->rank != 0 && (job->header = malloc(job->header_size + 1)) == NULL) {
        status = faro_fail_no_memory("the header");
    }
    job->parts.header = (faro_text_t){job->header, job->header_size};
    status = team_agree(team, status);
    return status == FARO_OK ? team_share(team, job->header_size, job->header) : status;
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

/* The first input that has something to note, and how many have. */
typedef struct finding {
    size_t first;
    size_t count;
} finding_t;

static void count_finding(finding_t *finding, size_t index, bool found)
{
    finding->first = finding->count == 0 ? index : finding->first;
    finding->count += found;
}

static void note(const job_t *job, finding_t finding, const char *what)
{
    const char *path = job->inputs.items[finding.first].path;
    if (finding.count == 1) {
        report_note(&job->team, "%s: %s", path, what);
    } else if (finding.count > 1) {
        report_note(&job->team, "%s: %s; likewise %zu more input%s", path, what, finding.count - 1,
                    finding.count == 2 ? "" : "s");
    }
}

static void note_findings(const job_t *job)
{
    finding_t empty = {0};
    finding_t announced = {0};
    finding_t titled = {0};
    for (size_t i = 0; i < job->inputs.count; i++) {
        const head_t *head = &job->surveys[i].head;
        count_finding(&empty, i, head->empty);
        count_finding(&announced, i, head->sep_line);
        count_finding(&titled, i, head->title_lines > 0);
    }
    const head_t *head = &job->surveys[titled.first].head;
    char titles[128];
    (void)snprintf(titles, sizeof titles,
                   "dropped %" PRIu64 " title line%s above the header on line %" PRIu64
                   " (--skip sets how many)",
                   head->title_lines, head->title_lines == 1 ? "" : "s", head->header_line);
    note(job, empty, "it is empty");
    note(job, announced, "dropped the sep= line");
    note(job, titled, titles);
}

faro_status_t survey_inputs(job_t *job)
{
    team_t *team = &job->team;
    const size_t count = job->inputs.count;
    model_t model = {0};
    job->format = job->options->hints.format;
    faro_status_t status = team_allocate(team, count, sizeof *job->surveys, &job->surveys);
    if (status != FARO_OK || (status = find_model(job, &model)) != FARO_OK ||
        (status = survey_the_rest(job, &model)) != FARO_OK ||
        (status = team_merge(team, count * sizeof *job->surveys, job->surveys)) != FARO_OK) {
        return status;
    }
    note_findings(job);
    return FARO_OK;
}
