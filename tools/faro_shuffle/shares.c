/* Gives each rank a consecutive range of the concatenated inputs. */
#include "shares.h"

#include "csv.h"
#include "signals.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    GUESS_WINDOW = 64 * 1024,
    /* About what a byte costs that has to be decoded. */
    DECODING_WEIGHT = 4
};

/* For a rank that has no place to start: its share is empty. */
static const cut_t no_cut = {UINT64_MAX, 0};

/* A share as read from inside quotes and from outside, since either may be so at its start. */
typedef struct crossing {
    bool ends_quoted_if[2];
    /* Where its first record starts, if the share starts inside quotes. */
    cut_t first_record;
} crossing_t;

range_t shares_range(const job_t *job, size_t input, cut_t from, cut_t to)
{
    const uint64_t begin = from.input == input ? from.offset : 0;
    return (range_t){MAX_OF(begin, job->surveys[input].head.data_offset),
                     to.input == input ? to.offset : job->inputs.items[input].size};
}

static uint64_t weight_of(const job_t *job, size_t input)
{
    const survey_t *survey = &job->surveys[input];
    const uint64_t size = job->inputs.items[input].size;
    return survey->splittable ? size - survey->head.data_offset : size * DECODING_WEIGHT;
}

/* Rank 0 has to take everything up to the last pipe. */
static size_t first_shared_input(const job_t *job)
{
    size_t first = job->inputs.count;
    while (first > 0 && !job->inputs.items[first - 1].is_pipe) {
        first--;
    }
    return first;
}

/* Where this rank's share would start if records did not matter. */
static cut_t even_cut(const job_t *job)
{
    const size_t first = first_shared_input(job);
    uint64_t total = 0;
    for (size_t i = first; i < job->inputs.count; i++) {
        total += weight_of(job, i);
    }
    const uint64_t rank = (uint64_t)job->team.rank;
    const uint64_t ranks = (uint64_t)job->team.size;
    uint64_t left = total / ranks * rank + total % ranks * rank / ranks;
    for (size_t i = first; i < job->inputs.count; i++) {
        const uint64_t weight = weight_of(job, i);
        if (left < weight && job->surveys[i].splittable) {
            return (cut_t){i, left > 0 ? job->surveys[i].head.data_offset + left : 0};
        }
        if (left < weight) {
            return (cut_t){i == 0 || left > weight / 2 ? i + 1 : i, 0};
        }
        left -= weight;
    }
    return no_cut;
}

static faro_status_t open_range(job_t *job, size_t input, range_t range, source_t **source)
{
    return source_open_range(faro_buffer_manager(job->team.ctx), job->inputs.items[input].path,
                             range.begin, range.end, source);
}

/* A cut at `offset`, which follows a line end: not within a CRLF, nor at the file's end. */
static faro_status_t cut_at(const job_t *job, size_t index, uint64_t offset, cut_t *cut)
{
    const input_t *input = &job->inputs.items[index];
    if (offset < input->size) {
        int descriptor;
        char around[2];
        faro_status_t status = file_open(input->path, &descriptor);
        if (status == FARO_OK) {
            status = file_read(descriptor, offset - 1, sizeof around, around);
            (void)close(descriptor);
        }
        if (status != FARO_OK) {
            return status;
        }
        offset += csv_past_line_end((text_t){around, sizeof around}, 0) - 1;
    }
    *cut = offset < input->size ? (cut_t){index, offset} : (cut_t){index + 1, 0};
    return FARO_OK;
}

/* Looks no further than a record can be long. Sets `offset` to 0 if there is no line end. */
static faro_status_t guess_in(const job_t *job, source_t *source, uint64_t *offset)
{
    const uint64_t limit = *offset + job->format.record_size;
    for (bool last = false; !last && *offset <= limit;) {
        text_t text;
        const faro_status_t status = source_peek(source, GUESS_WINDOW, &text, &last);
        if (status != FARO_OK) {
            return status;
        }
        const size_t end = csv_line_end(text);
        if (end < text.size) {
            *offset += end + 1;
            if (job->format.kind == FORMAT_CSV) {
                *offset += csv_guess_record_start(job->format.delimiter, text_from(text, end + 1));
            }
            return FARO_OK;
        }
        source_consume(source, text.size);
        *offset += text.size;
    }
    *offset = 0;
    return FARO_OK;
}

static faro_status_t move_to_record(job_t *job, cut_t *cut)
{
    if (job->format.kind == FORMAT_FIXED) {
        cut->offset -= cut->offset % job->format.record_size;
        return FARO_OK;
    }
    const size_t index = (size_t)cut->input;
    uint64_t offset = cut->offset - 1;
    source_t *source;
    faro_status_t status =
        open_range(job, index, (range_t){offset, job->inputs.items[index].size}, &source);
    if (status == FARO_OK) {
        status = guess_in(job, source, &offset);
        source_close(source);
    }
    *cut = no_cut;
    if (status == FARO_OK && offset > 0) {
        status = cut_at(job, index, offset, cut);
    }
    return input_failed(&job->inputs.items[index], status);
}

static bool precedes(cut_t a, cut_t b)
{
    return a.input < b.input || (a.input == b.input && a.offset < b.offset);
}

/* A cut that is missing, or has overtaken the next, leaves its rank nothing. */
static void put_in_order(const job_t *job, cut_t *cuts)
{
    cuts[job->team.size] = (cut_t){job->inputs.count, 0};
    for (int rank = job->team.size - 1; rank > 0; rank--) {
        if (precedes(cuts[rank + 1], cuts[rank])) {
            cuts[rank] = cuts[rank + 1];
        }
    }
}

faro_status_t shares_guess(job_t *job, cut_t *cuts)
{
    cut_t mine = job->team.rank > 0 ? even_cut(job) : (cut_t){0, 0};
    faro_status_t status =
        team_agree(&job->team, mine.offset > 0 ? move_to_record(job, &mine) : FARO_OK);
    if (status == FARO_OK) {
        status = team_gather(&job->team, &mine, sizeof mine, cuts);
    }
    if (status == FARO_OK) {
        put_in_order(job, cuts);
    }
    return status;
}

/* Reads a range from `state` on. `first_record` is where one first starts after a line end, or 0.
 */
static faro_status_t follow_quotes(job_t *job, size_t input, range_t range, csv_state_t *state,
                                   uint64_t *first_record)
{
    source_t *source = NULL;
    faro_status_t status = open_range(job, input, range, &source);
    *first_record = 0;
    for (bool last = false; status == FARO_OK && !last;) {
        text_t text;
        status = source_peek(source, 1, &text, &last);
        if (status != FARO_OK) {
            break;
        }
        for (size_t at = 0; at < text.size;) {
            at += csv_record_end(state, job->format.delimiter, text_from(text, at)) + 1;
            if (*first_record == 0 && at <= text.size) {
                *first_record = range.begin + at;
            }
        }
        source_consume(source, text.size);
        range.begin += text.size;
        status = signals_check();
    }
    source_close(source);
    return status;
}

static faro_status_t cross_from_quotes(job_t *job, cut_t from, cut_t to, crossing_t *crossing)
{
    const size_t input = (size_t)from.input;
    csv_state_t state = CSV_QUOTED;
    uint64_t first;
    faro_status_t status =
        follow_quotes(job, input, shares_range(job, input, from, to), &state, &first);
    if (to.input == from.input) {
        crossing->ends_quoted_if[true] = state == CSV_QUOTED;
    } else {
        crossing->first_record = (cut_t){input + 1, 0};
    }
    if (status == FARO_OK && first > 0) {
        status = cut_at(job, input, first, &crossing->first_record);
    }
    return input_failed(&job->inputs.items[input], status);
}

/* Only the first and the last input of a share can be cut. */
static faro_status_t cross(job_t *job, cut_t from, cut_t to, crossing_t *crossing)
{
    faro_status_t status = FARO_OK;
    csv_state_t state = CSV_OPEN;
    if (to.offset > 0) {
        const size_t input = (size_t)to.input;
        uint64_t unused;
        status = follow_quotes(job, input, shares_range(job, input, from, to), &state, &unused);
        status = input_failed(&job->inputs.items[input], status);
    }
    *crossing = (crossing_t){{state == CSV_QUOTED, state == CSV_QUOTED}, no_cut};
    if (status == FARO_OK && from.offset > 0) {
        status = cross_from_quotes(job, from, to, crossing);
    }
    return status;
}

faro_status_t shares_correct(job_t *job, cut_t *cuts)
{
    team_t *team = &job->team;
    crossing_t *all;
    faro_status_t status = team_allocate(team, (size_t)team->size, sizeof *all, &all);
    if (status != FARO_OK) {
        return status;
    }
    status = team_agree(team, cross(job, cuts[team->rank], cuts[team->rank + 1], &all[team->rank]));
    if (status == FARO_OK) {
        status = team_merge(team, (size_t)team->size * sizeof *all, all);
    }
    if (status == FARO_OK) {
        bool quoted = false;
        for (int rank = 0; rank < team->size; rank++) {
            if (quoted) {
                cuts[rank] = all[rank].first_record;
            }
            quoted = all[rank].ends_quoted_if[quoted];
        }
        put_in_order(job, cuts);
    }
    free(all);
    return status;
}
