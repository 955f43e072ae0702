/* The figures in writing. No fraction goes through %f, which would follow the program's locale. */
#include "opal/stats/summary.h"

#include "opal/util/error.h"
#include "opal/util/util.h"

#include <assert.h>
#include <inttypes.h>

enum { NAME_SIZE = 64, NUMBER_SIZE = 32 };

typedef struct row {
    char name[NAME_SIZE];
    uint64_t value;
    bool is_time; /* in nanoseconds */
} row_t;

typedef struct rows {
    size_t count;
    row_t of[FARO_SUMMARY_ROWS];
} rows_t;

static const char *const direction_names[FARO_NUM_DIRECTIONS] = {"sent", "received"};

static row_t *add_row(rows_t *rows, const char *name, uint64_t value)
{
    assert(rows->count < FARO_SUMMARY_ROWS);
    row_t *row = &rows->of[rows->count++];
    *row = (row_t){.value = value};
    faro_text_append(row->name, sizeof row->name, "%s", name);
    return row;
}

static void add_traffic_row(rows_t *rows, faro_direction_t direction, const char *unit, int path,
                            uint64_t value)
{
    row_t *row = add_row(rows, direction_names[direction], value);
    faro_text_append(row->name, sizeof row->name, "-%s", unit);
    if (path != FARO_ALL) {
        faro_text_append(row->name, sizeof row->name, "-%s", faro_path_name((faro_path_t)path));
    }
}

static void list_rows(const faro_totals_t *totals, rows_t *rows)
{
    const faro_flows_t *flows = &totals->flows;
    rows->count = 0;
    add_row(rows, "shuffles", totals->timers[FARO_TIMER_SHUFFLE].count);
    for (faro_direction_t way = FARO_SENT; way <= FARO_RECEIVED; way++) {
        add_traffic_row(rows, way, "chunks", FARO_ALL, faro_flows_sum(flows, way, FARO_ALL).chunks);
        for (int path = FARO_ALL; path < FARO_NUM_PATHS; path++) {
            add_traffic_row(rows, way, "messages", path, faro_flows_sum(flows, way, path).messages);
        }
        for (int path = FARO_ALL; path < FARO_NUM_PATHS; path++) {
            add_traffic_row(rows, way, "bytes", path, faro_flows_sum(flows, way, path).bytes);
        }
    }
    for (int i = 0; i < FARO_NUM_COUNTERS; i++) {
        add_row(rows, faro_counter_name((faro_counter_t)i), totals->counters[i]);
    }
    for (int i = 0; i < FARO_NUM_TIMERS; i++) {
        row_t *row = add_row(rows, faro_timer_name((faro_timer_t)i), totals->timers[i].nanoseconds);
        row->is_time = true;
    }
}

void faro_summary_add(faro_summary_t *summary, const faro_totals_t *rank)
{
    rows_t rows;
    list_rows(rank, &rows);
    for (size_t i = 0; i < rows.count; i++) {
        faro_spread_t *spread = &summary->rows[i];
        const uint64_t value = rows.of[i].value;
        if (summary->ranks == 0 || value < spread->minimum) {
            spread->minimum = value;
        }
        if (value > spread->maximum) {
            spread->maximum = value;
        }
        spread->total += value;
    }
    summary->ranks++;
}

/* `total` / `divisor`, rounded down to thousandths. */
static void format_quotient(uint64_t total, uint64_t divisor, char text[NUMBER_SIZE])
{
    (void)snprintf(text, NUMBER_SIZE, "%" PRIu64 ".%03" PRIu64, total / divisor,
                   total % divisor * 1000 / divisor);
}

/* A mean is over `ranks`; for any other cell that is 0. */
static void write_cell(const row_t *row, uint64_t value, uint64_t ranks, FILE *out)
{
    char text[NUMBER_SIZE];
    if (row->is_time || ranks > 0) {
        format_quotient(value, faro_max(ranks, 1) * (row->is_time ? FARO_NS_PER_MS : 1), text);
    } else {
        (void)snprintf(text, sizeof text, "%" PRIu64, value);
    }
    (void)fprintf(out, " %15s", text);
}

void faro_summary_write_table(const faro_summary_t *summary, FILE *out)
{
    rows_t rows;
    list_rows(&(faro_totals_t){0}, &rows);
    (void)fprintf(out, "  %-49s    %15s %15s %15s\n", "", "minimum", "mean", "maximum");
    for (size_t i = 0; i < rows.count; i++) {
        const row_t *row = &rows.of[i];
        (void)fprintf(out, "  %-49s %2s", row->name, row->is_time ? "ms" : "");
        write_cell(row, summary->rows[i].minimum, 0, out);
        write_cell(row, summary->rows[i].total, summary->ranks, out);
        write_cell(row, summary->rows[i].maximum, 0, out);
        (void)fputc('\n', out);
    }
}

static const char *separator(size_t index)
{
    return index > 0 ? "," : "";
}

void faro_summary_write_json(const faro_summary_t *summary, FILE *out)
{
    rows_t rows;
    list_rows(&(faro_totals_t){0}, &rows);
    (void)fputs("\"summary\":{", out);
    for (size_t i = 0; i < rows.count; i++) {
        const faro_spread_t *spread = &summary->rows[i];
        char mean[NUMBER_SIZE];
        format_quotient(spread->total, faro_max(summary->ranks, 1), mean);
        (void)fprintf(out,
                      "%s\n\"%s\":{\"minimum\":%" PRIu64 ",\"mean\":%s,\"maximum\":%" PRIu64
                      ",\"total\":%" PRIu64 "}",
                      separator(i), rows.of[i].name, spread->minimum, mean, spread->maximum,
                      spread->total);
    }
    (void)fputc('}', out);
}

/* One entry for each direction and path that was used. `count` is of the entries so far. */
static void write_peer(const faro_flows_t *flows, int peer, size_t *count, FILE *out)
{
    for (faro_direction_t way = FARO_SENT; way <= FARO_RECEIVED; way++) {
        for (int path = 0; path < FARO_NUM_PATHS; path++) {
            const faro_traffic_t *traffic = &flows->of[way][path];
            if (traffic->chunks > 0) {
                (void)fprintf(out,
                              "%s\n{\"peer\":%d,\"direction\":\"%s\",\"path\":\"%s\",\"messages\":"
                              "%" PRIu64 ",\"bytes\":%" PRIu64 ",\"chunks\":%" PRIu64 "}",
                              separator((*count)++), peer, direction_names[way],
                              faro_path_name((faro_path_t)path), traffic->messages, traffic->bytes,
                              traffic->chunks);
            }
        }
    }
}

void faro_statistics_write_json(const faro_statistics_t *statistics, FILE *out)
{
    rows_t rows;
    list_rows(&statistics->totals, &rows);
    (void)fputs("\"totals\":{", out);
    for (size_t i = 0; i < rows.count; i++) {
        (void)fprintf(out, "%s\"%s\":%" PRIu64, separator(i), rows.of[i].name, rows.of[i].value);
    }
    (void)fputs("},\n\"ranges\":{", out);
    for (size_t i = 0; i < FARO_NUM_TIMERS; i++) {
        (void)fprintf(out, "%s\"%s\":%" PRIu64, separator(i), faro_timer_name((faro_timer_t)i),
                      statistics->totals.timers[i].count);
    }
    (void)fputs("},\n\"traffic\":[", out);
    size_t count = 0;
    for (int peer = 0; peer < statistics->size; peer++) {
        write_peer(&statistics->peers[peer], peer, &count, out);
    }
    (void)fputc(']', out);
}
