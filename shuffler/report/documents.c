/* The text of the table, the JSON file and the trace. Whoever owns a stream checks it for errors.
 */
#include "opal/stats/timeline.h"
#include "opal/topology/placement.h"
#include "shuffler/report/report.h"

#include <faro/text.h>

#include <inttypes.h>
#include <sys/utsname.h>

enum { JSON_VERSION = 1, BINDING_SIZE = 1024, TITLE_SIZE = 128 };

/* What a rank says of itself. */
typedef struct identity {
    struct utsname system;
    const char *transports;
    char binding[BINDING_SIZE];
} identity_t;

static void identify(const faro_report_t *report, identity_t *identity)
{
    if (uname(&identity->system) != 0) {
        identity->system.nodename[0] = '\0';
    }
    identity->transports = report->self.engine->attributes(report->self.engine)->transports;
    faro_placement_describe(report->self.services->placement, sizeof identity->binding,
                            identity->binding);
}

/* With commas between them. */
static void write_missing_ranks(const faro_report_t *report, const faro_document_t *document,
                                FILE *out)
{
    const char *separator = "";
    for (int rank = 0; rank < report->self.size; rank++) {
        if (!document->is_included[rank]) {
            (void)fprintf(out, "%s%d", separator, rank);
            separator = ", ";
        }
    }
}

static void write_member(const char *key, const char *text, FILE *out)
{
    (void)fprintf(out, "\"%s\":", key);
    faro_write_json_string(text, out);
    (void)fputc(',', out);
}

/* The table. */

static void table_head(const faro_report_t *report, FILE *out)
{
    const int size = report->self.size;
    (void)fprintf(out, "faro: statistics of %d rank%s\n", size, size > 1 ? "s" : "");
}

static bool table_piece(const faro_report_t *report, const faro_document_t *document, FILE *out)
{
    (void)document;
    identity_t identity;
    identify(report, &identity);
    (void)fprintf(out, "  rank %d on %s: %s; ", report->self.rank, identity.system.nodename,
                  report->components);
    if (identity.transports[0] != '\0') {
        (void)fprintf(out, "transports: %s; ", identity.transports);
    }
    (void)fprintf(out, "%s\n", identity.binding);
    return false;
}

static void table_tail(const faro_report_t *report, const faro_document_t *document, FILE *out)
{
    if (document->summary.ranks < (uint64_t)report->self.size) {
        (void)fputs("  ranks that did not report, and are left out: ", out);
        write_missing_ranks(report, document, out);
        (void)fputc('\n', out);
    }
    faro_summary_write_table(&document->summary, out);
}

/* The JSON file. */

static void json_head(const faro_report_t *report, FILE *out)
{
    (void)fprintf(out, "{\"version\":%d,\"size\":%d,\"ranks\":[", JSON_VERSION, report->self.size);
}

static bool json_piece(const faro_report_t *report, const faro_document_t *document, FILE *out)
{
    (void)document;
    identity_t identity;
    identify(report, &identity);
    (void)fprintf(out, ",\n{\"rank\":%d,", report->self.rank);
    write_member("host", identity.system.nodename, out);
    write_member("components", report->components, out);
    write_member("transports", identity.transports, out);
    write_member("binding", identity.binding, out);
    (void)fputc('\n', out);
    faro_statistics_write_json(report->figures, out);
    (void)fputc('}', out);
    return false;
}

static void json_tail(const faro_report_t *report, const faro_document_t *document, FILE *out)
{
    (void)fputs("],\n\"missing_ranks\":[", out);
    write_missing_ranks(report, document, out);
    (void)fputs("],\n", out);
    faro_summary_write_json(&document->summary, out);
    (void)fputs("}\n", out);
}

/* The trace, in which each rank is a process. */

static void trace_head(const faro_report_t *report, FILE *out)
{
    (void)report;
    (void)fputs("{\"traceEvents\":[", out);
}

static void name_process(const faro_report_t *report, FILE *out)
{
    identity_t identity;
    identify(report, &identity);
    char title[TITLE_SIZE] = "";
    faro_text_append(title, sizeof title, "rank %d on %s", report->self.rank,
                     identity.system.nodename);
    (void)fprintf(out, ",\n{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":%d,\"args\":{",
                  report->self.rank);
    write_member("name", title, out);
    (void)fprintf(out, "\"dropped_ranges\":%" PRIu64 "}}", faro_timeline_dropped(report->timeline));
}

static bool trace_piece(const faro_report_t *report, const faro_document_t *document, FILE *out)
{
    if (document->pieces_given == 0) {
        name_process(report, out);
    }
    return faro_timeline_write_some(report->timeline, report->self.rank, document->zero_ns, out);
}

static void trace_tail(const faro_report_t *report, const faro_document_t *document, FILE *out)
{
    (void)fputs("],\n\"otherData\":{\"missing_ranks\":[", out);
    write_missing_ranks(report, document, out);
    (void)fputs("]}}\n", out);
}

const faro_format_t faro_formats[FARO_NUM_DOCUMENTS] = {
    [FARO_DOCUMENT_TABLE] = {"statistics", false, table_head, table_piece, table_tail},
    [FARO_DOCUMENT_JSON] = {"statistics_json", false, json_head, json_piece, json_tail},
    [FARO_DOCUMENT_TRACE] = {"statistics_trace", true, trace_head, trace_piece, trace_tail}};
