/* A report's life: deciding which rank writes what, and opening and completing the files. */
#include "shuffler/report/report.h"

#include "opal/stats/timeline.h"
#include "opal/util/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The bit of a document, or after those the bit of statistics_collect. */
static uint32_t wish(size_t document)
{
    return UINT32_C(1) << document;
}

uint32_t faro_report_wishes(const faro_report_config_t *config)
{
    return (config->table ? wish(FARO_DOCUMENT_TABLE) : 0) |
           (config->json[0] != '\0' ? wish(FARO_DOCUMENT_JSON) : 0) |
           (config->trace[0] != '\0' ? wish(FARO_DOCUMENT_TRACE) : 0) |
           (config->collect ? wish(FARO_NUM_DOCUMENTS) : 0);
}

void faro_report_plan_add(faro_report_plan_t *plan, int rank, uint32_t wishes)
{
    for (size_t i = 0; i < FARO_NUM_DOCUMENTS; i++) {
        if ((wishes & ~plan->wishes & wish(i)) != 0) {
            plan->writers[i] = rank;
        }
    }
    plan->wishes |= wishes;
}

static faro_status_t fail_to_write(const faro_report_t *report, const faro_document_t *document,
                                   int error)
{
    return faro_fail_errno(error, "%s: rank %d cannot write %s", document->format->parameter,
                           report->self.rank,
                           document->path != NULL ? document->path : "the table");
}

/* What the file holds stays until finalize. A pipe with no reader is refused, not waited for. */
static FILE *open_file(const char *path)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    FILE *file = fd >= 0 && fcntl(fd, F_SETFL, 0) == 0 ? fdopen(fd, "w") : NULL;
    if (file == NULL && fd >= 0) {
        const int error = errno;
        (void)close(fd);
        errno = error;
    }
    return file;
}

static bool is_regular(const faro_document_t *document, struct stat *info)
{
    return document->out != NULL && document->path != NULL &&
           fstat(fileno(document->out), info) == 0 && S_ISREG(info->st_mode);
}

static faro_status_t open_documents(faro_report_t *report)
{
    faro_document_t *json = &report->documents[FARO_DOCUMENT_JSON];
    faro_document_t *trace = &report->documents[FARO_DOCUMENT_TRACE];
    json->path = report->self.config->json;
    trace->path = report->self.config->trace;

    for (size_t i = 0; i < FARO_NUM_DOCUMENTS; i++) {
        faro_document_t *document = &report->documents[i];
        if (document->writer != report->self.rank) {
            continue;
        }
        document->is_included = calloc((size_t)report->self.size, sizeof document->is_included[0]);
        if (document->is_included == NULL) {
            return faro_fail_no_memory("the report of statistics");
        }
        document->out = document->path != NULL
                            ? open_file(document->path)
                            : open_memstream(&document->text, &document->text_size);
        if (document->out == NULL) {
            return fail_to_write(report, document, errno);
        }
    }
    struct stat first;
    struct stat second;
    if (is_regular(json, &first) && is_regular(trace, &second) && first.st_dev == second.st_dev &&
        first.st_ino == second.st_ino) {
        return faro_fail(FARO_ERR_INVALID, "statistics_json and statistics_trace both name %s",
                         trace->path);
    }
    return FARO_OK;
}

static faro_status_t start_counting(faro_report_t *report)
{
    faro_status_t status = open_documents(report);
    if (status != FARO_OK) {
        return status;
    }
    if (report->documents[FARO_DOCUMENT_TRACE].writer >= 0) {
        status = faro_timeline_create((size_t)report->self.config->trace_ranges, &report->timeline);
        if (status != FARO_OK) {
            return status;
        }
    }
    status = faro_meter_create(report->self.size, report->self.services->buffers, report->timeline,
                               &report->meter);
    return status == FARO_OK ? faro_gather_init(report) : status;
}

faro_status_t faro_report_create(const faro_reporter_t *reporter, const faro_report_plan_t *plan,
                                 faro_report_t **report)
{
    if (plan->wishes == 0) {
        *report = NULL;
        return FARO_OK;
    }
    faro_report_t *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return faro_fail_no_memory("the report of statistics");
    }
    made->self = *reporter;
    made->zero_ns = plan->zero_ns;
    for (size_t i = 0; i < FARO_NUM_DOCUMENTS; i++) {
        made->documents[i].format = &faro_formats[i];
        made->documents[i].writer = (plan->wishes & wish(i)) != 0 ? plan->writers[i] : -1;
    }
    *report = made;
    return start_counting(made);
}

faro_meter_t *faro_report_meter(const faro_report_t *report)
{
    return report != NULL ? report->meter : NULL;
}

static void keep_error(faro_document_t *document, bool has_failed)
{
    if (has_failed && document->error == 0) {
        document->error = errno != 0 ? errno : EIO;
    }
}

void faro_document_append(faro_document_t *document, const char *text, size_t size)
{
    const size_t skipped = !document->has_pieces && size > 0 && text[0] == ',' ? 1 : 0;
    document->has_pieces = true;
    keep_error(document, fwrite(text + skipped, 1, size - skipped, document->out) < size - skipped);
}

void faro_report_begin(faro_report_t *report, const char *components)
{
    if (report == NULL) {
        return;
    }
    report->components = components;
    faro_failure_keep_first(&report->failure, faro_meter_read(report->meter, &report->figures));
    if (report->timeline != NULL && faro_timeline_dropped(report->timeline) > 0) {
        faro_log(report->self.services, "statistics_trace",
                 "the earliest %" PRIu64 " ranges are left out: raise statistics_trace_ranges",
                 faro_timeline_dropped(report->timeline));
    }
    for (size_t i = 0; i < FARO_NUM_DOCUMENTS; i++) {
        faro_document_t *document = &report->documents[i];
        struct stat info;
        if (is_regular(document, &info)) {
            keep_error(document, ftruncate(fileno(document->out), 0) != 0);
        }
        if (document->out != NULL) {
            document->format->write_head(report, document->out);
        }
    }
    faro_gather_begin(report);
}

static faro_status_t complete(const faro_report_t *report, faro_document_t *document)
{
    document->format->write_tail(report, document, document->out);
    keep_error(document, ferror(document->out) != 0);
    keep_error(document, fclose(document->out) != 0);
    document->out = NULL;
    if (document->error != 0) {
        return fail_to_write(report, document, document->error);
    }
    if (document->path == NULL) {
        (void)fputs(document->text, stderr); /* there is nowhere to report that this failed */
    } else if (document->summary.ranks < (uint64_t)report->self.size &&
               report->failure.status == FARO_OK) {
        faro_log(report->self.services, document->format->parameter,
                 "only %" PRIu64 " of %d ranks reported", document->summary.ranks,
                 report->self.size);
    }
    return FARO_OK;
}

faro_status_t faro_report_end(faro_report_t *report)
{
    if (report == NULL) {
        return FARO_OK;
    }
    faro_gather_cleanup(report);
    for (size_t i = 0; i < FARO_NUM_DOCUMENTS; i++) {
        if (report->documents[i].out != NULL) {
            faro_failure_keep_first(&report->failure, complete(report, &report->documents[i]));
        }
    }
    return faro_failure_raise(&report->failure);
}

void faro_report_destroy(faro_report_t *report)
{
    if (report == NULL) {
        return;
    }
    faro_gather_cleanup(report);
    for (size_t i = 0; i < FARO_NUM_DOCUMENTS; i++) {
        faro_document_t *document = &report->documents[i];
        if (document->out != NULL) {
            (void)fclose(document->out); /* nothing was written */
        }
        free(document->text);
        free(document->is_included);
    }
    faro_meter_destroy(report->meter);
    faro_timeline_destroy(report->timeline);
    faro_statistics_free(report->figures);
    free(report->is_lost);
    free(report);
}
