/* Reads one rank's share of the input, and feeds its records to the shuffle. */
#include "feed.h"

#include "survey.h"
#include "tools/faro_shuffle/csv/faults.h"
#include "tools/faro_shuffle/runtime/signals.h"

#include <inttypes.h>
#include <stdlib.h>

faro_status_t feed_open(job_t *job, cut_t from, cut_t to, feed_t *feed)
{
    const scanner_t *scanners;
    scan_available(&scanners);
    *feed = (feed_t){
        .job = job,
        .from = from,
        .to = to,
        .splitter = {job->format, scanners[0].scan, .header = survey_repeatable_header(job)},
        .batch = malloc(sizeof *feed->batch),
        .position = {.input = from.input}};
    records_watch_names(&feed->splitter);
    return feed->batch != NULL ? FARO_OK : faro_fail_no_memory("records");
}

void feed_close(feed_t *feed)
{
    source_close(feed->source);
    free(feed->batch);
}

static feed_outcome_t fail(feed_t *feed, faro_status_t status)
{
    faro_failure_keep_first(&feed->failure, status);
    return status == FARO_ERR_CANCELLED ? FEED_INTERRUPTED : FEED_FAILED;
}

static feed_outcome_t fail_at_record(feed_t *feed, split_fault_t fault, faro_text_t text)
{
    feed->at_record = true;
    fail(feed, fault_describe(&feed->splitter.format, fault, text));
    const bool at_cut = feed->position.input == feed->to.input;
    return fault == SPLIT_OPEN_QUOTE && at_cut ? FEED_OVERRAN : FEED_FAILED;
}

static faro_status_t open_input(feed_t *feed)
{
    job_t *job = feed->job;
    const size_t index = (size_t)feed->position.input;
    const input_t *input = &job->inputs.items[index];
    const survey_t *survey = &job->surveys[index];
    const bool from_start = index != feed->from.input || feed->from.offset == 0;
    feed->position.lines = from_start ? survey->head.data_lines : 0;
    feed->wanted = 1;
    feed->splitter.format.layout = survey->head.layout;
    feed->splitter.header_hash = survey->header_hash;
    feed->splitter.has_sep_line = survey->head.sep_line;
    if (survey->splittable) {
        const range_t range = shares_range(job, index, feed->from, feed->to);
        return input_failed(input, input_open(input, faro_buffer_manager(job->team.ctx),
                                              range.begin, range.end, &feed->source));
    }
    faro_status_t status = survey_open(job, index, &feed->source);
    if (status == FARO_OK) {
        faro_text_t text;
        const size_t head_size = (size_t)survey->head.data_offset;
        status = input_failed(input, source_await(feed->source, head_size, &text));
        source_consume(feed->source, status == FARO_OK ? MIN_OF(head_size, text.size) : 0);
    }
    return status;
}

/* Takes the complete records of `text`, and leaves in it what remains. */
static feed_outcome_t take_records(feed_t *feed, scatter_t *scatter, faro_text_t *text, bool last)
{
    const job_t *job = feed->job;
    batch_t *batch = feed->batch;
    const char *line_end = job->surveys[feed->position.input].head.line_end;
    while (text->size > 0) {
        const split_fault_t fault = records_split(&feed->splitter, *text, last, batch);
        feed->position.lines += batch->lines;
        if (fault != SPLIT_OK) {
            return fail_at_record(feed, fault, *text);
        }
        if (batch->consumed == 0) {
            break;
        }
        const faro_status_t status =
            scatter != NULL ? scatter_batch(scatter, *text, batch, line_end) : FARO_OK;
        feed->position.records += batch->count;
        feed->position.repeated_headers += batch->repeated_headers;
        source_consume(feed->source, batch->consumed);
        progress_add(&feed->job->progress, batch->consumed);
        *text = faro_text_from(*text, batch->consumed);
        if (status != FARO_OK) {
            return FEED_HALTED;
        }
    }
    return FEED_DONE;
}

/* Reads one buffer's worth. FEED_DONE here means only that nothing stands in the way. */
static feed_outcome_t step(feed_t *feed, scatter_t *scatter)
{
    const job_t *job = feed->job;
    faro_status_t status = signals_check();
    if (status == FARO_OK && feed->source == NULL) {
        status = open_input(feed);
    }
    faro_text_t text;
    bool last;
    if (status == FARO_OK) {
        status = input_failed(&job->inputs.items[feed->position.input],
                              source_peek(feed->source, feed->wanted, &text, &last));
    }
    if (status != FARO_OK) {
        return status == FARO_ERR_AGAIN ? FEED_DONE : fail(feed, status);
    }
    const feed_outcome_t outcome = take_records(feed, scatter, &text, last);
    /* A long record is scanned again with each read, so the reads double. Two bytes past the limit
     * tell whether it has ended. */
    feed->wanted = MAX_OF(MIN_OF(2 * text.size, job->format.record_size + 2), text.size + 1);
    if (outcome == FEED_DONE && last) {
        source_close(feed->source);
        feed->source = NULL;
        feed->position.input++;
    }
    return outcome;
}

void feed_run(feed_t *feed, scatter_t *scatter)
{
    feed_position_t *position = &feed->position;
    feed_outcome_t outcome = FEED_DONE;
    while (outcome == FEED_DONE && position->input < shares_input_end(feed->to)) {
        const bool halted = scatter != NULL && faro_shuffler_finished(scatter->shuffler);
        outcome = halted ? FEED_HALTED : step(feed, scatter);
    }
    if (scatter != NULL && outcome == FEED_DONE && scatter_finish(scatter) != FARO_OK) {
        outcome = FEED_HALTED;
    }
    if (scatter != NULL && outcome != FEED_DONE) {
        faro_failure_t reason = {0};
        faro_failure_keep_first(&reason, FARO_ERR_CANCELLED);
        (void)faro_shuffler_shutdown(scatter->shuffler, reason.message);
    }
    position->outcome = outcome;
}

faro_status_t feed_failure(const feed_t *feed, uint64_t lines_before)
{
    if (!feed->at_record) {
        return team_blame(&feed->job->team, faro_failure_raise(&feed->failure));
    }
    const bool numbered = feed->job->format.kind == FORMAT_FIXED;
    return faro_fail(feed->failure.status, "%s:%s%" PRIu64 ": %s",
                     feed->job->inputs.items[feed->position.input].path, numbered ? " record " : "",
                     lines_before + feed->position.lines + 1, feed->failure.message);
}
