/* Gives each rank a consecutive range of the concatenated inputs. */
#include "shares.h"

#include "tools/faro_shuffle/runtime/signals.h"

#include <stdlib.h>

enum {
    GUESS_WINDOW = 64 * 1024,
    /* About what a byte costs that has to be decoded. */
    DECODING_WEIGHT = 4,
    SMALLEST_SHARE = 8 * 1024 * 1024,
    BYTES_FOR_A_PARTITION = 16 * 1024,
    BYTES_FOR_A_TRANSFER = 256 * 1024
};

/* About what a byte costs to write, where one costs 1 to read and scatter. */
static const double writing_weight = 0.75;

/* Beyond all others. */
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

/* Of what lies from `from` on. */
static uint64_t weight_of(const job_t *job, size_t input, cut_t from)
{
    if (!job->surveys[input].splittable) {
        return job->inputs.items[input].size * DECODING_WEIGHT;
    }
    const range_t range = shares_range(job, input, from, no_cut);
    return range.end - range.begin;
}

static uint64_t weight_from(const job_t *job, cut_t from)
{
    uint64_t total = 0;
    for (size_t i = (size_t)from.input; i < job->inputs.count; i++) {
        total += weight_of(job, i, from);
    }
    return total;
}

static bool all_splittable(const job_t *job)
{
    size_t i = 0;
    while (i < job->inputs.count && job->surveys[i].splittable) {
        i++;
    }
    return i == job->inputs.count;
}

uint64_t shares_expected_bytes(const job_t *job, cut_t from)
{
    return all_splittable(job) ? weight_from(job, from) / (uint64_t)job->team.size : 0;
}

/* A share that is small enough to stay in cache and to reuse the last round's memory, but large
 * enough that what goes to each peer, to each partition and to each write is not small. */
static uint64_t share_of_a_round(const job_t *job)
{
    const uint64_t ranks = (uint64_t)job->team.size;
    const uint64_t partitions = job->options->partitions;
    if (job->options->round_size != 0) {
        return job->options->round_size;
    }
    return MAX_OF(MAX_OF((uint64_t)SMALLEST_SHARE, partitions * BYTES_FOR_A_PARTITION),
                  MAX_OF(ranks, partitions / ranks) * BYTES_FOR_A_TRANSFER);
}

/* Rank 0 has to take everything up to the last pipe. */
static cut_t first_shared(const job_t *job, cut_t from)
{
    size_t first = job->inputs.count;
    while (first > from.input && !job->inputs.items[first - 1].is_pipe) {
        first--;
    }
    return first > from.input ? (cut_t){first, 0} : from;
}

/* What a rank's writing is worth in bytes read. */
static double busy_for(const uint64_t *backlogs, int rank)
{
    return backlogs != NULL ? writing_weight * (double)backlogs[rank] : 0;
}

/* How much of a round of `size` bytes this rank and those before it read, so that all ranks end
 * together. One that has more than its part of the work in writing alone reads nothing. */
static uint64_t read_so_far(const team_t *team, const uint64_t *backlogs, uint64_t size)
{
    double work = (double)size;
    for (int rank = 0; rank < team->size; rank++) {
        work += busy_for(backlogs, rank);
    }
    double so_far = 0;
    double all = 0;
    for (int rank = 0; rank < team->size; rank++) {
        all += MAX_OF(work / team->size - busy_for(backlogs, rank), 0.0);
        so_far = rank <= team->rank ? all : so_far;
    }
    return so_far < all ? (uint64_t)((double)size * so_far / all) : size;
}

/* Where this rank's share would end if records did not matter. */
static cut_t even_cut(const job_t *job, cut_t from, uint64_t mean_share, const uint64_t *backlogs)
{
    from = first_shared(job, from);
    const uint64_t total = weight_from(job, from);
    const uint64_t ranks = (uint64_t)job->team.size;
    const uint64_t size = total / ranks >= mean_share ? mean_share * ranks : total;
    uint64_t left = read_so_far(&job->team, backlogs, size);
    for (size_t i = (size_t)from.input; i < job->inputs.count; i++) {
        const uint64_t weight = weight_of(job, i, from);
        if (left < weight && job->surveys[i].splittable) {
            return (cut_t){i, shares_range(job, i, from, no_cut).begin + left};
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
    return input_open(&job->inputs.items[input], faro_buffer_manager(job->team.ctx), range.begin,
                      range.end, source);
}

/* A cut at `offset`, which follows a line end: not within a CRLF, nor at the file's end. */
static faro_status_t cut_at(const job_t *job, size_t index, uint64_t offset, cut_t *cut)
{
    const input_t *input = &job->inputs.items[index];
    if (offset < input->size) {
        char around[2];
        const faro_status_t status = input_read(input, offset - 1, sizeof around, around);
        if (status != FARO_OK) {
            return status;
        }
        offset += csv_past_line_end((faro_text_t){around, sizeof around}, 0) - 1;
    }
    *cut = offset < input->size ? (cut_t){index, offset} : (cut_t){index + 1, 0};
    return FARO_OK;
}

/* Looks no further than a record can be long. Sets `offset` to 0 if there is no line end. */
static faro_status_t guess_in(const job_t *job, size_t input, source_t *source, uint64_t *offset)
{
    const uint64_t limit = *offset + job->format.record_size;
    for (bool last = false; !last && *offset <= limit;) {
        faro_text_t text;
        const faro_status_t status = source_peek(source, GUESS_WINDOW, &text, &last);
        if (status != FARO_OK) {
            return status;
        }
        const size_t end = csv_line_end(text);
        if (end < text.size) {
            *offset += end + 1;
            *offset += csv_guess_record_start(job->surveys[input].head.layout.dialect,
                                              faro_text_from(text, end + 1));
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
        const uint64_t size = job->format.record_size;
        cut->offset += (size - cut->offset % size) % size;
        if (cut->offset >= job->inputs.items[cut->input].size) {
            *cut = (cut_t){cut->input + 1, 0};
        }
        return FARO_OK;
    }
    const size_t index = (size_t)cut->input;
    uint64_t offset = cut->offset - 1;
    source_t *source;
    faro_status_t status =
        open_range(job, index, (range_t){offset, job->inputs.items[index].size}, &source);
    if (status == FARO_OK) {
        status = guess_in(job, index, source, &offset);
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

/* A share whose end is missing runs on to the next end. None may run backwards. */
static void put_in_order(const job_t *job, cut_t *cuts)
{
    cut_t next = {job->inputs.count, 0};
    for (int rank = job->team.size; rank > 0; rank--) {
        next = precedes(cuts[rank], next) ? cuts[rank] : next;
        cuts[rank] = next;
    }
}

static faro_status_t guess(job_t *job, uint64_t mean_share, const uint64_t *backlogs, cut_t *cuts)
{
    cut_t mine = even_cut(job, cuts[0], mean_share, backlogs);
    const bool within_input = mine.offset > 0 && precedes(cuts[0], mine);
    faro_status_t status =
        team_agree(&job->team, within_input ? move_to_record(job, &mine) : FARO_OK);
    if (status == FARO_OK &&
        (status = team_gather(&job->team, &mine, sizeof mine, cuts + 1)) == FARO_OK) {
        put_in_order(job, cuts);
    }
    return status;
}

/* An input that cannot be split would have a round to itself, with the other ranks idle. */
faro_status_t shares_guess(job_t *job, const uint64_t *backlogs, cut_t *cuts)
{
    return guess(job, all_splittable(job) ? share_of_a_round(job) : UINT64_MAX, backlogs, cuts);
}

/* Reads a range from `state` on. `first_record` is the first start after a line end, or 0. */
static faro_status_t follow_quotes(job_t *job, size_t input, range_t range, csv_state_t *state,
                                   uint64_t *first_record)
{
    const csv_dialect_t dialect = job->surveys[input].head.layout.dialect;
    source_t *source = NULL;
    faro_status_t status = open_range(job, input, range, &source);
    *first_record = 0;
    for (bool last = false; status == FARO_OK && !last;) {
        faro_text_t text;
        status = source_peek(source, 1, &text, &last);
        if (status != FARO_OK) {
            break;
        }
        for (size_t at = 0; at < text.size;) {
            at += csv_record_end(state, dialect, faro_text_from(text, at)) + 1;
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
    if (status == FARO_OK && from.offset > 0 && job->format.layout.dialect.quote != '\0') {
        status = cross_from_quotes(job, from, to, crossing);
    }
    return status;
}

/* Moves each wrong guess to where the next record starts. */
static faro_status_t correct(job_t *job, cut_t *cuts)
{
    team_t *team = &job->team;
    crossing_t *all;
    faro_status_t status = team_allocate(team, (size_t)team->size, sizeof *all, &all);
    if (status != FARO_OK) {
        return status;
    }
    status = team_agree(team, cross(job, cuts[team->rank], cuts[team->rank + 1], &all[team->rank]));
    if (status == FARO_OK &&
        (status = team_merge(team, (size_t)team->size * sizeof *all, all)) == FARO_OK) {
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

faro_status_t shares_settle(job_t *job, cut_t *cuts)
{
    const faro_status_t status = guess(job, UINT64_MAX, NULL, cuts);
    return status == FARO_OK ? correct(job, cuts) : status;
}
