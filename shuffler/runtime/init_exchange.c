/*
 * One allgather tells every rank what it must know of the others. Each gives a card:
 *
 *     | status, wishes | host \0 | CPU set \0 | note \0 | note \0 | ...
 *
 * The notes are the reason of a rank that has failed, or else its warnings: hosts differ in their
 * files and their environment. Only the cards tell which rank writes a file of statistics, so a job
 * that has one takes a second round, to hear whether it could be opened.
 */
#include "shuffler/runtime/init_exchange.h"

#include "mca/bootstrap/base/base.h"
#include "mca/comm/base/base.h"
#include "opal/topology/placement.h"
#include "opal/util/log.h"
#include "shuffler/report/report.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/utsname.h>

typedef struct card_head {
    int32_t status;
    uint32_t wishes;
} card_head_t;

typedef struct card {
    card_head_t head;
    const char *host;
    const char *cpus;
    const char *notes;
    const char *end;
} card_t;

typedef struct round {
    faro_gathered_t *bytes;
    card_t *cards; /* by rank */
} round_t;

static void write_text(void *out, const char *text)
{
    (void)fwrite(text, 1, strlen(text) + 1, out); /* write_card checks the stream */
}

/* `*bytes` is the caller's to free, whatever this returns. */
static faro_status_t write_card(const faro_context_t *ctx, faro_status_t own, char **bytes,
                                size_t *size)
{
    struct utsname system;
    if (uname(&system) != 0) {
        return faro_fail_errno(errno, "cannot read this host's name");
    }
    FILE *out = open_memstream(bytes, size);
    if (out == NULL) {
        return faro_fail_no_memory("what this rank tells the others");
    }
    const card_head_t head = {own, faro_report_wishes(&ctx->config.statistics)};
    (void)fwrite(&head, sizeof head, 1, out);
    write_text(out, system.nodename);
    write_text(out, faro_placement_cpus(ctx->services.placement));
    if (own != FARO_OK) {
        write_text(out, faro_error_message());
    } else {
        faro_mca_visit_warnings(ctx->mca, write_text, out);
    }
    const bool is_whole = ferror(out) == 0;
    return fclose(out) == 0 && is_whole && *bytes != NULL
               ? FARO_OK
               : faro_fail_no_memory("what this rank tells the others");
}

static const char *after(const char *text)
{
    return text + strlen(text) + 1;
}

/* False if it is damaged. */
static bool read_card(const char *bytes, size_t size, card_t *card)
{
    if (size <= sizeof card->head || bytes[size - 1] != '\0') {
        return false;
    }
    memcpy(&card->head, bytes, sizeof card->head);
    card->end = bytes + size;
    card->host = bytes + sizeof card->head;
    card->cpus = after(card->host);
    if (card->cpus == card->end) {
        return false;
    }
    card->notes = after(card->cpus);
    return card->head.status == FARO_OK || (card->head.status < 0 && card->notes < card->end);
}

static faro_status_t gather_cards(const faro_context_t *ctx, faro_status_t own, round_t *round)
{
    const int64_t timeout_s = faro_bootstrap_config(ctx->mca)->timeout_s;
    char *bytes = NULL;
    size_t size = 0;
    faro_status_t status = write_card(ctx, own, &bytes, &size);
    if (status == FARO_OK) {
        status =
            faro_comm_allgather_within(ctx->engine, bytes, size, timeout_s * 1000, &round->bytes);
    }
    free(bytes);
    if (status == FARO_ERR_TIMEOUT) {
        return faro_fail(status,
                         "gave up after %lld s (bootstrap_base_timeout): not every rank has been "
                         "heard from, so faro_init has probably failed on one",
                         (long long)timeout_s);
    }
    return status == FARO_OK ? status : faro_fail_while(status, "cannot meet the other ranks");
}

/* Fails as the first rank that has failed. */
static faro_status_t read_cards(const faro_context_t *ctx, round_t *round)
{
    round->cards = calloc((size_t)ctx->size, sizeof round->cards[0]);
    if (round->cards == NULL) {
        return faro_fail_no_memory("what the other ranks tell");
    }
    const size_t *offsets = round->bytes->offsets;
    for (int rank = 0; rank < ctx->size; rank++) {
        card_t *card = &round->cards[rank];
        if (!read_card((const char *)round->bytes->data + offsets[rank],
                       offsets[rank + 1] - offsets[rank], card)) {
            return faro_fail(FARO_ERR_CORRUPT, "what rank %d says of itself arrived damaged", rank);
        }
        if (card->head.status != FARO_OK) {
            /* All end in order, or they would report only that they had lost one another. */
            (void)ctx->engine->finalize(ctx->engine);
            return faro_fail((faro_status_t)card->head.status, "faro_init failed on rank %d: %s",
                             rank, card->notes);
        }
    }
    return FARO_OK;
}

static void end_round(round_t *round)
{
    faro_gathered_free(round->bytes);
    free(round->cards);
    *round = (round_t){0};
}

/* A rank that has failed itself gets its own failure. */
static faro_status_t go_round(const faro_context_t *ctx, faro_status_t own, round_t *round)
{
    faro_saved_error_t reason;
    faro_error_save(&reason);
    faro_status_t status = gather_cards(ctx, own, round);
    if (status == FARO_OK) {
        status = read_cards(ctx, round);
    }
    if (own != FARO_OK) {
        faro_error_restore(&reason);
        return own;
    }
    return status;
}

static faro_status_t find_neighbours(const faro_context_t *ctx, const card_t *cards)
{
    const char **cpus = calloc((size_t)ctx->size, sizeof cpus[0]);
    if (cpus == NULL) {
        return faro_fail_no_memory("the CPU sets of the host's ranks");
    }
    size_t count = 0;
    size_t self = 0;
    for (int rank = 0; rank < ctx->size; rank++) {
        self = rank == ctx->rank ? count : self;
        if (strcmp(cards[rank].host, cards[ctx->rank].host) == 0) {
            cpus[count++] = cards[rank].cpus;
        }
    }
    const faro_status_t status =
        faro_placement_set_neighbours(ctx->services.placement, count, self, cpus);
    free(cpus);
    return status;
}

static bool comes_first(const card_t *cards, const char *warning)
{
    for (const card_t *card = cards;; card++) {
        for (const char *note = card->notes; note < card->end; note = after(note)) {
            if (strcmp(note, warning) == 0) {
                return note == warning;
            }
        }
    }
}

/* Each once, however many ranks have it. */
static void print_warnings(const card_t *cards, int size)
{
    for (int rank = 0; rank < size; rank++) {
        for (const char *note = cards[rank].notes; note < cards[rank].end; note = after(note)) {
            if (comes_first(cards, note)) {
                faro_log(&(faro_services_t){.rank = rank}, "warning", "%s", note);
            }
        }
    }
}

static faro_status_t create_report(faro_context_t *ctx, const faro_report_plan_t *plan)
{
    const faro_reporter_t reporter = {.config = &ctx->config.statistics,
                                      .services = &ctx->services,
                                      .engine = ctx->engine,
                                      .rank = ctx->rank,
                                      .size = ctx->size};
    const faro_status_t status = faro_report_create(&reporter, plan, &ctx->report);
    ctx->meter = faro_report_meter(ctx->report);
    return status;
}

static faro_status_t meet_processes(faro_context_t *ctx, faro_status_t own,
                                    faro_report_plan_t *plan)
{
    round_t round = {0};
    faro_status_t status = go_round(ctx, own, &round);
    if (status != FARO_OK) {
        end_round(&round);
        return status;
    }
    status = find_neighbours(ctx, round.cards);
    for (int rank = 0; rank < ctx->size; rank++) {
        faro_report_plan_add(plan, rank, round.cards[rank].head.wishes);
    }
    if (ctx->rank == 0) {
        print_warnings(round.cards, ctx->size);
    }
    end_round(&round);

    if (status == FARO_OK) {
        status = create_report(ctx, plan);
    }
    if (faro_report_plan_has_files(plan)) {
        status = go_round(ctx, status, &round);
        end_round(&round);
    }
    return status;
}

/* They are made one after another, and all have the same card. */
static faro_status_t meet_threads(faro_context_t *ctx, faro_report_plan_t *plan)
{
    faro_report_plan_add(plan, 0, faro_report_wishes(&ctx->config.statistics));
    if (ctx->rank == 0) {
        faro_mca_print_warnings(ctx->mca);
    }
    const faro_status_t status = faro_placement_set_neighbours(
        ctx->services.placement, (size_t)ctx->size, (size_t)ctx->rank, NULL);
    return status == FARO_OK ? create_report(ctx, plan) : status;
}

faro_status_t faro_meeting_hold(faro_context_t *ctx, faro_status_t own)
{
    /* No rank leaves the meeting before this one has come, so no range begins earlier. */
    faro_report_plan_t plan = {.zero_ns = faro_now_ns()};
    if (faro_context_has_other_processes(ctx)) {
        return meet_processes(ctx, own, &plan);
    }
    return own == FARO_OK ? meet_threads(ctx, &plan) : own;
}
