/*
 * What a job says of itself at finalize: the table, the JSON file and the trace. Each of these
 * documents is written by the lowest rank that has its parameter, from the parts of all ranks.
 */
#ifndef FARO_SHUFFLER_REPORT_H
#define FARO_SHUFFLER_REPORT_H

#include "opal/progress/loop.h"
#include "opal/stats/meter.h"
#include "opal/stats/summary.h"
#include "opal/util/error.h"

#include <faro/comm.h>

typedef struct faro_report faro_report_t;

/* The parameters that start with "statistics". */
typedef struct faro_report_config {
    bool table;
    bool collect;
    const char *json;
    const char *trace;
    int64_t trace_ranges;
} faro_report_config_t;

/* The rank that reports. What it points to outlives the report. */
typedef struct faro_reporter {
    const faro_report_config_t *config;
    const faro_services_t *services;
    comm_engine_t *engine;
    int rank;
    int size;
} faro_reporter_t;

typedef enum faro_document_kind {
    FARO_DOCUMENT_TABLE,
    FARO_DOCUMENT_JSON,
    FARO_DOCUMENT_TRACE,
    FARO_NUM_DOCUMENTS
} faro_document_kind_t;

/* What the ranks want between them. A variable often reaches only the launcher's own host, so one
 * rank's wish holds for all. It starts as zeros, but for the time. */
typedef struct faro_report_plan {
    int64_t zero_ns; /* where a trace starts, if this rank writes it */
    uint32_t wishes;
    int writers[FARO_NUM_DOCUMENTS]; /* of those that are wished for */
} faro_report_plan_t;

/* What one rank wants, as bits. The ranks are added in ascending order. */
uint32_t faro_report_wishes(const faro_report_config_t *config);
void faro_report_plan_add(faro_report_plan_t *plan, int rank, uint32_t wishes);

/* Gives NULL if no rank wants statistics. Even on a failure it may give a report, for
 * faro_report_destroy. The calls that follow ignore NULL. */
faro_status_t faro_report_create(const faro_reporter_t *reporter, const faro_report_plan_t *plan,
                                 faro_report_t **report);
/* What counts for the whole context. It belongs to the report. */
faro_meter_t *faro_report_meter(const faro_report_t *report);
/* The figures are final, and no other thread uses the context. The parts then move while the engine
 * finalizes. `components` lasts as long as the report. */
void faro_report_begin(faro_report_t *report, const char *components);
/* After that: completes this rank's documents with the parts that came. */
faro_status_t faro_report_end(faro_report_t *report);
/* The engine has been destroyed, and the loop has not. */
void faro_report_destroy(faro_report_t *report);

/* For the report's own files. */

typedef struct faro_document faro_document_t;

/* A document is a head, each rank's part in one or more pieces, and a tail. It stays well-formed
 * whichever pieces are missing. */
typedef struct faro_format {
    const char *parameter;
    bool has_times;
    void (*write_head)(const faro_report_t *report, FILE *out);
    /* On every rank. Returns whether more pieces follow. A comma at a piece's start is dropped if
     * no piece came before. */
    bool (*write_piece)(const faro_report_t *report, const faro_document_t *document, FILE *out);
    void (*write_tail)(const faro_report_t *report, const faro_document_t *document, FILE *out);
} faro_format_t;

/* documents.c */
extern const faro_format_t faro_formats[FARO_NUM_DOCUMENTS];

struct faro_document {
    const faro_format_t *format;
    int writer; /* -1 if no rank wants it */

    /* As a rank that gives a part. */
    int64_t zero_ns; /* the start of the trace, on this rank's clock */
    uint64_t pieces_given;
    bool is_thanked;

    /* As the writer. The table is kept in `text`, and printed in one write. */
    const char *path;
    FILE *out;
    char *text;
    size_t text_size;
    int error; /* the errno of the first write that failed */
    bool has_pieces;
    bool *is_included; /* by rank */
    faro_summary_t summary;

    /* The writer asks one rank at a time, itself first. */
    int ranks_done;
    int probes;
    int64_t asked_ns;
    /* The bounds of that rank's clock less the writer's. */
    int64_t least_offset_ns;
    int64_t most_offset_ns;
};

struct faro_report {
    faro_reporter_t self;
    const char *components;
    faro_meter_t *meter;
    faro_timeline_t *timeline; /* NULL with no trace */
    int64_t zero_ns;           /* if this rank writes the trace: its start */
    faro_statistics_t *figures;
    faro_failure_t failure;
    faro_document_t documents[FARO_NUM_DOCUMENTS];

    /* The engine's callbacks only note what has happened. The task acts on it, from finalize on. */
    comm_engine_t *engine;
    faro_tag_t tag;
    faro_task_t task;
    faro_link_t inbox;
    bool *is_lost; /* by rank */
    bool has_losses;
};

/* Takes a piece for a document that this rank writes. */
void faro_document_append(faro_document_t *document, const char *text, size_t size);

/* gather.c */
faro_status_t faro_gather_init(faro_report_t *report);
void faro_gather_begin(faro_report_t *report);
void faro_gather_cleanup(faro_report_t *report);

#endif
