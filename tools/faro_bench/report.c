/* Writing results as a table or as JSON. */
#include "tools/faro_bench/report.h"

#include "tools/common/basics.h"
#include "tools/faro_bench/proc.h"

#include <faro/text.h>
#include <faro/version.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MIN_COLUMN = 10, MAX_NOTE = 512 };

/* The members of one JSON object or array, held back in memory. */
typedef struct section {
    FILE *stream;
    char *text;
    size_t size;
    size_t members;
} section_t;

enum { SETTINGS, NOTES, RESULTS, NUM_SECTIONS };

struct report {
    const char *benchmark;
    bool json;
    bool has_job;
    bool has_heading;
    section_t sections[NUM_SECTIONS];
};

faro_status_t report_create(const char *benchmark, bool json, report_t **report)
{
    report_t *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return faro_fail_no_memory("the report");
    }
    made->benchmark = benchmark;
    made->json = json;
    for (section_t *section = made->sections; section < made->sections + NUM_SECTIONS; section++) {
        section->stream = open_memstream(&section->text, &section->size);
        if (section->stream == NULL) {
            report_destroy(made);
            return faro_fail_no_memory("the report");
        }
    }
    *report = made;
    return FARO_OK;
}

void report_destroy(report_t *report)
{
    for (size_t i = 0; report != NULL && i < NUM_SECTIONS; i++) {
        if (report->sections[i].stream != NULL) {
            (void)fclose(report->sections[i].stream);
        }
        free(report->sections[i].text);
    }
    free(report);
}

static FILE *start_member(report_t *report, size_t section_id)
{
    section_t *section = &report->sections[section_id];
    fputs(section->members++ > 0 ? ",\n    " : "\n    ", section->stream);
    return section->stream;
}

static void write_json_field(FILE *stream, const field_t *field)
{
    fprintf(stream, "\"%s\": ", field->name);
    if (field->text != NULL) {
        faro_write_json_string(field->text, stream);
    } else if (!isfinite(field->number)) {
        fputs("null", stream);
    } else {
        fprintf(stream, field->decimals == 0 ? "%.0f" : "%.6g", field->number);
    }
}

static void print_value(const field_t *field, int width)
{
    if (field->text != NULL || !isfinite(field->number)) {
        printf("%*s", width, field->text != NULL ? field->text : "-");
    } else {
        printf("%*.*f", width, field->decimals, field->number);
    }
}

void report_settings(report_t *report, size_t count, const field_t *fields)
{
    for (size_t i = 0; report != NULL && i < count; i++) {
        if (report->json) {
            write_json_field(start_member(report, SETTINGS), &fields[i]);
        } else {
            printf("%s%s ", i == 0 ? "# " : "; ", fields[i].name);
            print_value(&fields[i], 0);
            fputs(i + 1 == count ? "\n" : "", stdout);
        }
    }
}

void report_job(report_t *report, faro_context_t *ctx)
{
    if (report == NULL || report->has_job) {
        return;
    }
    report->has_job = true;
    char line[PROC_LINE];
    const comm_engine_t *engine = faro_comm_engine(ctx);
    const field_t fields[] = {
        field_text("version", faro_version()),
        field_text("processor", proc_lookup("/proc/cpuinfo", "model name", line)),
        field_real("processors", 0, (double)sysconf(_SC_NPROCESSORS_ONLN)),
        field_text("components", faro_components(ctx)),
        field_text("transports", engine->attributes(engine)->transports),
    };
    report_settings(report, COUNT_OF(fields), fields);
}

void report_note(report_t *report, const char *format, ...)
{
    if (report == NULL) {
        return;
    }
    char note[MAX_NOTE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    if (report->json) {
        faro_write_json_string(note, start_member(report, NOTES));
    } else {
        printf("# %s\n", note);
    }
}

static void print_line(size_t count, const field_t *fields, bool names)
{
    for (size_t i = 0; i < count; i++) {
        const size_t length = strlen(fields[i].name);
        const field_t cell = names ? field_text(NULL, fields[i].name) : fields[i];
        print_value(&cell, length > MIN_COLUMN ? (int)length : MIN_COLUMN);
        fputs(i + 1 == count ? "\n" : "  ", stdout);
    }
    (void)fflush(stdout); /* a failure shows at the last flush */
}

void report_row(report_t *report, size_t count, const field_t *fields)
{
    if (report == NULL) {
        return;
    }
    if (report->json) {
        FILE *stream = start_member(report, RESULTS);
        for (size_t i = 0; i < count; i++) {
            fputs(i == 0 ? "{" : ", ", stream);
            write_json_field(stream, &fields[i]);
        }
        fputc('}', stream);
        return;
    }
    if (!report->has_heading) {
        report->has_heading = true;
        print_line(count, fields, true);
    }
    print_line(count, fields, false);
}

faro_status_t report_finish(report_t *report)
{
    if (report == NULL || !report->has_job) {
        return FARO_OK;
    }
    const section_t *sections = report->sections;
    for (size_t i = 0; i < NUM_SECTIONS; i++) {
        if (fflush(sections[i].stream) != 0 || ferror(sections[i].stream)) {
            return faro_fail_no_memory("the report");
        }
    }
    if (report->json) {
        printf("{\n  \"benchmark\": \"%s\",\n  \"settings\": {%s\n  },\n  \"notes\": [%s\n  ],\n"
               "  \"results\": [%s\n  ]\n}\n",
               report->benchmark, sections[SETTINGS].text, sections[NOTES].text,
               sections[RESULTS].text);
    }
    return FARO_OK;
}
