/*
 * Bringing the ranks' parts of a document to its writer.
 *
 *     writer                          each rank in turn, once it is in faro_finalize
 *       ASK_TIME ------------------->     a few times, and only for the trace
 *       <------------------- TIME(now)
 *       ASK_PIECE(zero) ------------>     one at a time, so memory does not grow with the job
 *       <------- PIECE [totals, text]
 *       ASK_PIECE(zero) ------------>
 *       <-- LAST_PIECE [totals, text]     or NOTHING, if the rank cannot give it
 *       THANKS --------------------->     a rank that leaves a broken job drops what it has sent
 *
 * This is no collective, which could meet one of the program's own, and nobody waits for it: the
 * engine's finalize lasts until no rank has anything left to say.
 */
#include "mca/comm/base/base.h"
#include "shuffler/report/report.h"

#include <stdlib.h>

enum {
    CLOCK_PROBES = 8,
    /* Once a peer is lost the engine's finalize hardly waits, so the others get this long. */
    SURVIVORS_PATIENCE_MS = 5000
};

typedef enum word { ASK_TIME, ASK_PIECE, THANKS, TIME, PIECE, LAST_PIECE, NOTHING } word_t;

typedef struct header {
    uint32_t word;
    uint32_t document;
    int64_t time_ns;
} header_t;

typedef struct letter {
    faro_link_t link;
    int source;
    header_t header;
    size_t size;
    char data[];
} letter_t;

static faro_status_t deliver(faro_report_t *report, int source, const header_t *header,
                             const void *data, size_t size)
{
    letter_t *letter = malloc(sizeof *letter + size);
    if (letter == NULL) {
        return faro_fail_no_memory("a rank's statistics");
    }
    *letter = (letter_t){.source = source, .header = *header, .size = size};
    faro_copy(letter->data, data, size);
    faro_list_push_back(&report->inbox, &letter->link);
    return FARO_OK;
}

/* A writer's own part does not go through the engine, which may have failed. */
static faro_status_t post(faro_report_t *report, const faro_document_t *document, int peer,
                          word_t word, int64_t time_ns, const void *data, size_t size)
{
    const header_t header = {word, (uint32_t)(document - report->documents), time_ns};
    const faro_status_t status =
        peer == report->self.rank ? deliver(report, peer, &header, data, size)
                                  : report->engine->send(report->engine, peer, report->tag, &header,
                                                         sizeof header, data, size, NULL, NULL);
    /* The engine reports its other failures itself, and the document names the ranks it lacks. */
    if (status == FARO_ERR_NO_MEMORY) {
        faro_failure_keep_first(&report->failure, status);
    }
    return status;
}

/* Giving a part. */

static void give_piece(faro_report_t *report, faro_document_t *document)
{
    char *piece = NULL;
    size_t size = 0;
    word_t word = NOTHING;
    FILE *out = report->figures != NULL ? open_memstream(&piece, &size) : NULL;
    if (out != NULL) {
        (void)fwrite(&report->figures->totals, sizeof report->figures->totals, 1, out);
        word = document->format->write_piece(report, document, out) ? PIECE : LAST_PIECE;
        const bool is_whole = ferror(out) == 0;
        word = fclose(out) == 0 && is_whole && piece != NULL ? word : NOTHING;
    }
    if (word == NOTHING) {
        faro_failure_keep_first(&report->failure, faro_fail_no_memory("this rank's statistics"));
    }
    if (word == NOTHING || post(report, document, document->writer, word, 0, piece, size) < 0) {
        word = NOTHING;
        (void)post(report, document, document->writer, word, 0, NULL, 0);
    }
    free(piece);
    document->pieces_given++;
}

/* Writing. */

/* The rank that is being asked, or -1 once all have been. */
static int source_of(const faro_report_t *report, const faro_document_t *document)
{
    return document->writer == report->self.rank && document->ranks_done < report->self.size
               ? (report->self.rank + document->ranks_done) % report->self.size
               : -1;
}

/* Ranks of one host read one clock, and any correction would only add an error. */
static int64_t clock_offset(const faro_document_t *document)
{
    const int64_t least = document->least_offset_ns;
    const int64_t most = document->most_offset_ns;
    return least <= 0 && most >= 0 ? 0 : least / 2 + most / 2;
}

/* The source read its clock between the question and now. */
static void take_time(faro_document_t *document, int64_t time_ns)
{
    const int64_t least = time_ns - faro_now_ns();
    const int64_t most = time_ns - document->asked_ns;
    if (document->probes == 0 || least > document->least_offset_ns) {
        document->least_offset_ns = least;
    }
    if (document->probes == 0 || most < document->most_offset_ns) {
        document->most_offset_ns = most;
    }
    document->probes++;
}

static void pass_on(faro_document_t *document)
{
    document->ranks_done++;
    document->probes = 0;
}

/* Puts the next question, to the first rank that can be asked. */
static void ask(faro_report_t *report, faro_document_t *document)
{
    for (int source; (source = source_of(report, document)) >= 0; pass_on(document)) {
        const bool probes = document->format->has_times && document->probes < CLOCK_PROBES;
        document->asked_ns = faro_now_ns();
        if (!report->is_lost[source] &&
            post(report, document, source, probes ? ASK_TIME : ASK_PIECE,
                 report->zero_ns + clock_offset(document), NULL, 0) == FARO_OK) {
            return;
        }
    }
}

static void take_answer(faro_report_t *report, faro_document_t *document, const letter_t *letter)
{
    const uint32_t word = letter->header.word;
    faro_totals_t totals;
    if (word == TIME) {
        take_time(document, letter->header.time_ns);
        return;
    }
    const bool is_piece = (word == PIECE || word == LAST_PIECE) && letter->size >= sizeof totals;
    if (is_piece) {
        faro_document_append(document, letter->data + sizeof totals, letter->size - sizeof totals);
    }
    if (is_piece && word == LAST_PIECE) {
        memcpy(&totals, letter->data, sizeof totals);
        faro_summary_add(&document->summary, &totals);
        document->is_included[letter->source] = true;
    }
    if (!is_piece || word == LAST_PIECE) {
        (void)post(report, document, letter->source, THANKS, 0, NULL, 0); /* it only ends a wait */
        pass_on(document);
    }
}

/* Both sides. */

static void read_letter(faro_report_t *report, const letter_t *letter)
{
    faro_document_t *document = &report->documents[letter->header.document];
    const bool is_from_writer = letter->source == document->writer;
    if (letter->header.word == ASK_TIME && is_from_writer) {
        (void)post(report, document, document->writer, TIME, faro_now_ns(), NULL, 0);
    } else if (letter->header.word == ASK_PIECE && is_from_writer) {
        document->zero_ns = letter->header.time_ns;
        give_piece(report, document);
    } else if (letter->header.word == THANKS) {
        document->is_thanked = true;
    } else if (letter->source == source_of(report, document)) {
        take_answer(report, document, letter);
        ask(report, document);
    }
}

static void attend(faro_task_t *task)
{
    faro_report_t *report = FARO_CONTAINER_OF(task, faro_report_t, task);
    for (faro_link_t *link; (link = faro_list_pop_front(&report->inbox)) != NULL;) {
        letter_t *letter = FARO_CONTAINER_OF(link, letter_t, link);
        read_letter(report, letter);
        free(letter);
    }
    for (size_t i = 0; i < FARO_NUM_DOCUMENTS; i++) {
        const int source = source_of(report, &report->documents[i]);
        if (source >= 0 && report->is_lost[source]) {
            ask(report, &report->documents[i]);
        }
    }
}

static void on_message(comm_engine_t *engine, const faro_am_t *message, void *arg)
{
    (void)engine;
    faro_report_t *report = arg;
    header_t header = {.document = FARO_NUM_DOCUMENTS};
    if (message->header_size == sizeof header) {
        memcpy(&header, message->header, sizeof header);
    }
    if (header.document < FARO_NUM_DOCUMENTS) {
        faro_failure_keep_first(&report->failure, deliver(report, message->source, &header,
                                                          message->data, message->data_size));
        faro_loop_schedule(report->self.services->loop, &report->task);
    }
}

static void on_peer_lost(comm_engine_t *engine, int peer, const char *reason, void *arg)
{
    (void)engine;
    (void)reason;
    faro_report_t *report = arg;
    report->is_lost[peer] = report->has_losses = true;
    faro_loop_schedule(report->self.services->loop, &report->task);
}

faro_status_t faro_gather_init(faro_report_t *report)
{
    report->is_lost = calloc((size_t)report->self.size, sizeof report->is_lost[0]);
    if (report->is_lost == NULL) {
        return faro_fail_no_memory("the report of statistics");
    }
    report->engine = faro_comm_internal(report->self.engine);
    report->task = (faro_task_t)FARO_TASK_HELD(attend);
    faro_list_init(&report->inbox);
    const faro_status_t status =
        faro_comm_claim_tag(report->self.engine, on_message, report, &report->tag);
    return status == FARO_OK ? report->engine->watch_peers(report->engine, on_peer_lost, report)
                             : status;
}

static bool is_settled(void *arg)
{
    const faro_report_t *report = arg;
    for (size_t i = 0; i < FARO_NUM_DOCUMENTS; i++) {
        const faro_document_t *document = &report->documents[i];
        if (document->writer >= 0 && !report->is_lost[document->writer] &&
            (!document->is_thanked || source_of(report, document) >= 0)) {
            return false;
        }
    }
    return true;
}

void faro_gather_begin(faro_report_t *report)
{
    faro_loop_t *loop = report->self.services->loop;
    for (size_t i = 0; i < FARO_NUM_DOCUMENTS; i++) {
        ask(report, &report->documents[i]);
    }
    attend(&report->task);
    faro_loop_start_task(loop, &report->task);
    (void)faro_loop_progress(loop);
    if (report->has_losses) {
        (void)faro_loop_wait(loop, is_settled, report, SURVIVORS_PATIENCE_MS);
    }
}

void faro_gather_cleanup(faro_report_t *report)
{
    if (report->engine == NULL) {
        return;
    }
    faro_loop_retire(report->self.services->loop, &report->task);
    for (faro_link_t *link; (link = faro_list_pop_front(&report->inbox)) != NULL;) {
        free(FARO_CONTAINER_OF(link, letter_t, link));
    }
}
