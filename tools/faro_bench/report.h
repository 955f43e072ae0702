/*
 * A benchmark's results on standard output: a table that grows as they come, or one JSON object
 * once the run has succeeded. Every call but report_create ignores a NULL report.
 */
#ifndef FARO_BENCH_REPORT_H
#define FARO_BENCH_REPORT_H

#include <faro/context.h>

#include <math.h>

typedef struct report report_t;

/* A named value: `text`, or else `number`, which is NaN where there is none. */
typedef struct field {
    const char *name;
    const char *text;
    double number;
    int decimals; /* that a table shows */
} field_t;

static inline field_t field_text(const char *name, const char *text)
{
    return (field_t){.name = name, .text = text, .number = NAN};
}

static inline field_t field_real(const char *name, int decimals, double number)
{
    return (field_t){.name = name, .number = number, .decimals = decimals};
}

static inline field_t field_count(const char *name, uint64_t count)
{
    return field_real(name, 0, (double)count);
}

faro_status_t report_create(const char *benchmark, bool json, report_t **report);

/* Describes the library and the machine. Only the first call counts. */
void report_job(report_t *report, faro_context_t *ctx);

/* What holds for every row. */
void report_settings(report_t *report, size_t count, const field_t *fields);
void report_note(report_t *report, const char *format, ...) FARO_PRINTF(2, 3);
/* All rows have the same fields. */
void report_row(report_t *report, size_t count, const field_t *fields);

/* Prints what is held back, if this process has rank 0. */
faro_status_t report_finish(report_t *report);
void report_destroy(report_t *report);

#endif
