/* A report's life: agreeing on which rank writes what, and opening and completing the files. */
#include "shuffler/report.h"

#include "opal/log.h"
#include "opal/timeline.h"

#include <faro/collective.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* For each document, and then for statistics_collect: the lowest rank that wants it. */
enum { NUM_WISHES = FARO_NUM_DOCUMENTS + 1, NOBODY = INT32_MAX };

/* Ranks that are threads have the same parameters, and are made one after another. */
static bool needs_collectives(const faro_context_t *ctx)
{
    return ctx->size > 1 &&
           (ctx->engine->attributes(ctx->engine)->capabilities & FARO_COMM_CAP_ONE_PROCESS) == 0;
}

/* A variable often reaches only the launcher's own host, so one rank's wish holds for all. */
static faro_status_t agree(const faro_context_t *ctx, int32_t wishes[NUM_WISHES])
{
    const faro_config_t *config = &ctx->config;
    const bool wants[NUM_WISHES] = {[FARO_DOCUMENT_TABLE] = config->statistics,
                                    [FARO_DOCUMENT_JSON] = config->statistics_json[0] != '\0',
                                    [FARO_DOCUMENT_TRACE] = config->statistics_trace[0] != '\0',
                                    [FARO_NUM_DOCUMENTS] = config->statistics_collect};
    const int32_t self = needs_collectives(ctx) ? ctx->rank : 0;
    for (size_t i = 0; i < NUM_WISHES; i++) {
        wishes[i] = wants[i] ? self : NOBODY;
    }
    const faro_status_t status = needs_collectives(ctx)
                                     ? faro_comm_allreduce(ctx->engine, wishes, wishes, NUM_WISHES,
                                                           FARO_INT32, FARO_REDUCE_MIN)
                                     : FARO_OK;
    return status == FARO_OK ? status : faro_fail_while(status, "cannot agree on statistics");
}

static faro_status_t fail_to_write(const faro_report_t *report, const faro_document_t *document,
                                   int error)
{
    return faro_fail_errno(error, "%s: rank %d cannot write %s", document->format->parameter,
                           report->ctx->rank,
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
    const faro_context_t *ctx = report->ctx;
    faro_document_t *json = &report->documents[FARO_DOCUMENT_JSON];
    faro_document_t *trace = &report->documents[FARO_DOCUMENT_TRACE];
    json->path = ctx->config.statistics_json;
    trace->path = ctx->config.statistics_trace;

    for (size_t i = 0; i < FARO_NUM_DOCUMENTS; i++) {
        faro_document_t *document = &report->documents[i];
        if (document->writer != ctx->rank) {
            continue;
        }
        document->is_included = calloc((size_t)ctx->size, sizeof document->is_included[0]);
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

/* Every rank gets the first rank's failure. The job then ends in order, or its ranks would report
 * only that they had lost one another. */
static faro_status_t share_outcome(const faro_context_t *ctx, faro_status_t own)
{
    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, own);
    faro_gathered_t *all;
    const faro_status_t status =
        faro_comm_allgather(ctx->engine, &failure, own != FARO_OK ? sizeof failure : 0, &all);
    if (status != FARO_OK) {
        return own != FARO_OK ? faro_failure_raise(&failure) : status;
    }
    if (all->offsets[ctx->size] >= sizeof failure) {
        memcpy(&failure, all->data, sizeof failure);
        failure.message[sizeof failure.message - 1] = '\0';
        (void)ctx->engine->finalize(ctx->engine); /* the first failure is the one to report */
    }
    faro_gathered_free(all);
    return faro_failure_raise(&failure);
}

static faro_status_t start_counting(faro_report_t *report)
{
    faro_context_t *ctx = report->ctx;
    faro_status_t status = open_documents(report);
    if (status == FARO_OK && report->documents[FARO_DOCUMENT_TRACE].writer >= 0) {
        status =
            faro_timeline_create((size_t)ctx->config.statistics_trace_ranges, &report->timeline);
    }
    if (status == FARO_OK) {
        status = faro_meter_create(ctx->size, ctx->services.buffers, report->timeline, &ctx->meter);
    }
    return status == FARO_OK ? faro_gather_init(report) : status;
}

faro_status_t faro_report_create(faro_context_t *ctx)
{
    /* Before the agreement, so that it precedes every rank's first range. */
    const int64_t zero_ns = ctx->config.statistics_trace[0] != '\0' ? faro_now_ns() : 0;
    int32_t wishes[NUM_WISHES];
    faro_status_t status = agree(ctx, wishes);
    bool is_wanted = false;
    for (size_t i = 0; i < NUM_WISHES; i++) {
        is_wanted |= wishes[i] != NOBODY;
    }
    if (status != FARO_OK || !is_wanted) {
        return status;
    }

    faro_report_t *self = calloc(1, sizeof *self);
    if (self == NULL) {
        status = faro_fail_no_memory("the report of statistics");
    } else {
        self->ctx = ctx;
        self->zero_ns = zero_ns;
        for (size_t i = 0; i < FARO_NUM_DOCUMENTS; i++) {
            self->documents[i].format = &faro_formats[i];
            self->documents[i].writer = wishes[i] != NOBODY ? wishes[i] : -1;
        }
        ctx->report = self;
        status = start_counting(self);
    }
    return needs_collectives(ctx) ? share_outcome(ctx, status) : status;
}

static void note_error(faro_document_t *document, bool has_failed)
{
    if (has_failed && document->error == 0) {
        document->error = errno != 0 ? errno : EIO;
    }
}

void faro_document_append(faro_document_t *document, const char *text, size_t size)
{
    const size_t skipped = !document->has_pieces && size > 0 && text[0] == ',' ? 1 : 0;
    document->has_pieces = true;
    note_error(document, fwrite(text + skipped, 1, size - skipped, document->out) < size - skipped);
}

void faro_report_begin(faro_report_t *report)
{
    if (report == NULL) {
        return;
    }
    faro_failure_keep_first(&report->failure,
                            faro_meter_read(report->ctx->meter, &report->figures));
    if (report->timeline != NULL && faro_timeline_dropped(report->timeline) > 0) {
        faro_log(&report->ctx->services, "statistics_trace",
                 "the earliest %" PRIu64 " ranges are left out: raise statistics_trace_ranges",
                 faro_timeline_dropped(report->timeline));
    }
    for (size_t i = 0; i < FARO_NUM_DOCUMENTS; i++) {
        faro_document_t *document = &report->documents[i];
        struct stat info;
        if (is_regular(document, &info)) {
            note_error(document, ftruncate(fileno(document->out), 0) != 0);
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
    note_error(document, ferror(document->out) != 0);
    note_error(document, fclose(document->out) != 0);
    document->out = NULL;
    if (document->error != 0) {
        return fail_to_write(report, document, document->error);
    }
    if (document->path == NULL) {
        (void)fputs(document->text, stderr); /* there is nowhere to report that this failed */
    } else if (document->summary.ranks < (uint64_t)report->ctx->size &&
               report->failure.status == FARO_OK) {
        faro_log(&report->ctx->services, document->format->parameter,
                 "only %" PRIu64 " of %d ranks reported", document->summary.ranks,
                 report->ctx->size);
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
    faro_meter_destroy(report->ctx->meter);
    faro_timeline_destroy(report->timeline);
    faro_statistics_free(report->figures);
    free(report->is_lost);
    free(report);
}
