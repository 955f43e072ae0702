/* What the user sees on standard error: notes, progress and the summary. */
#include "report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <unistd.h>

#define BAR "##############################"

enum { BAR_WIDTH = sizeof BAR - 1, BINS = 6 };

static const double redraw_seconds = 0.1;

typedef struct amount {
    char text[24];
} amount_t;

/* The sizes of all the job's partitions. */
typedef struct histogram {
    uint64_t smallest;
    uint64_t largest;
    uint64_t bin_width;
    /* The bins' counts, and then the sum of the sizes. */
    uint64_t sums[BINS + 1];
} histogram_t;

static amount_t in_units(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < COUNT_OF(units); unit++) {
        bytes /= 1024;
    }
    amount_t amount;
    (void)snprintf(amount.text, sizeof amount.text, "%.*f %s", unit == 0 ? 0 : 1, bytes,
                   units[unit]);
    return amount;
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

void report_note(const team_t *team, const char *format, ...)
{
    if (team->rank != 0) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    (void)fputs("faro_shuffle: note: ", stderr);
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
    va_end(arguments);
}

void progress_start(const team_t *team, bool quiet, const char *label, uint64_t total,
                    progress_t *progress)
{
    *progress = (progress_t){.enabled = team->rank == 0 && !quiet && isatty(STDERR_FILENO),
                             .label = label,
                             .total = total};
}

void progress_add(progress_t *progress, uint64_t bytes)
{
    if (!progress->enabled) {
        return;
    }
    progress->done += bytes;
    const double now = seconds_now();
    if (now < progress->next_draw) {
        return;
    }
    progress->next_draw = now + redraw_seconds;
    progress->drawn = true;
    if (progress->total == 0) {
        (void)fprintf(stderr, "\r%s %s\033[K", progress->label,
                      in_units((double)progress->done).text);
        return;
    }
    const double part = (double)MIN_OF(progress->done, progress->total) / (double)progress->total;
    (void)fprintf(stderr, "\r%s [%-*.*s] %3.0f%%\033[K", progress->label, BAR_WIDTH,
                  (int)(part * BAR_WIDTH), BAR, 100 * part);
}

void progress_end(progress_t *progress)
{
    if (progress->drawn) {
        (void)fputs("\r\033[K", stderr);
    }
    *progress = (progress_t){0};
}

static faro_status_t make_histogram(team_t *team, const summary_t *summary, histogram_t *histogram)
{
    /* The largest complement is that of the smallest size. */
    uint64_t extremes[2] = {0, 0};
    for (size_t i = 0; i < summary->num_sizes; i++) {
        extremes[0] = MAX_OF(extremes[0], ~summary->sizes[i]);
        extremes[1] = MAX_OF(extremes[1], summary->sizes[i]);
    }
    const faro_status_t status = team_reduce(team, FARO_REDUCE_MAX, COUNT_OF(extremes), extremes);
    if (status != FARO_OK) {
        return status;
    }
    *histogram = (histogram_t){.smallest = ~extremes[0], .largest = extremes[1]};
    histogram->bin_width = (histogram->largest - histogram->smallest) / BINS + 1;
    for (size_t i = 0; i < summary->num_sizes; i++) {
        histogram->sums[(summary->sizes[i] - histogram->smallest) / histogram->bin_width]++;
        histogram->sums[BINS] += summary->sizes[i];
    }
    return team_reduce(team, FARO_REDUCE_SUM, COUNT_OF(histogram->sums), histogram->sums);
}

static void print_histogram(const histogram_t *histogram, uint32_t partitions)
{
    const double mean = (double)histogram->sums[BINS] / partitions;
    (void)fprintf(stderr, "partition sizes: mean %s, largest %s (%.2fx the mean)\n",
                  in_units(mean).text, in_units((double)histogram->largest).text,
                  (double)histogram->largest / mean);
    uint64_t tallest = 1;
    for (size_t bin = 0; bin < BINS; bin++) {
        tallest = MAX_OF(tallest, histogram->sums[bin]);
    }
    uint64_t low = histogram->smallest;
    for (size_t bin = 0; bin < BINS && low <= histogram->largest; bin++) {
        const uint64_t count = histogram->sums[bin];
        const uint64_t high = MIN_OF(low + histogram->bin_width - 1, histogram->largest);
        (void)fprintf(stderr, "  %10s to %10s  %-*.*s %" PRIu64 "\n", in_units((double)low).text,
                      in_units((double)high).text, BAR_WIDTH,
                      (int)((count * BAR_WIDTH + tallest - 1) / tallest), BAR, count);
        low = high + 1;
    }
}

faro_status_t report_summary(team_t *team, const summary_t *summary)
{
    histogram_t histogram;
    const faro_status_t status = make_histogram(team, summary, &histogram);
    if (status != FARO_OK || team->rank != 0) {
        return status;
    }
    const double seconds = seconds_now() - summary->started;
    const uint64_t bytes = histogram.sums[BINS];
    (void)fprintf(stderr,
                  "%" PRIu64 " row%s, %" PRIu64 " bytes, into %" PRIu32 " partition%s in %s\n"
                  "%.2f s, %s/s, on %d rank%s (%s)\n",
                  summary->records, plural(summary->records), bytes, summary->partitions,
                  plural(summary->partitions), summary->output, seconds,
                  in_units((double)bytes / seconds).text, team->size, plural((uint64_t)team->size),
                  faro_components(team->ctx));
    if (bytes > 0 && summary->partitions > 1) {
        print_histogram(&histogram, summary->partitions);
    }
    return FARO_OK;
}
