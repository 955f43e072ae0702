/* The counts of ids, as sorted runs. The ids are divided into pages, so that an insertion moves few
 * runs. */
#include "mca/mpe/base/uses.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { IDS_PER_PAGE = 1 << 16 };

/* The count of the ids from `first` up to the next run. Before the first run it is 0. */
typedef struct run {
    uint32_t first;
    uint32_t count;
} run_t;

typedef struct page {
    uint32_t number; /* first: a pointer to a number serves as a key */
    size_t num_runs;
    size_t capacity;
    run_t *runs;
} page_t;

static int compare_numbers(const void *a, const void *b)
{
    const uint32_t left = *(const uint32_t *)a;
    const uint32_t right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

static page_t *find_page(const faro_mpe_uses_t *uses, uint32_t number)
{
    page_t *const *node = tfind(&number, &uses->pages, compare_numbers);
    return node != NULL ? *node : NULL;
}

/* How many runs begin before `offset`. */
static size_t runs_before(const page_t *page, uint32_t offset)
{
    size_t low = 0;
    for (size_t high = page->num_runs; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (page->runs[middle].first < offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static uint32_t count_after_runs(const page_t *page, size_t num_runs)
{
    return num_runs > 0 ? page->runs[num_runs - 1].count : 0;
}

uint32_t faro_mpe_uses_get(const faro_mpe_uses_t *uses, uint32_t id)
{
    const page_t *page = find_page(uses, id / IDS_PER_PAGE);
    return page != NULL ? count_after_runs(page, runs_before(page, id % IDS_PER_PAGE + 1)) : 0;
}

/* A page with room for two more runs, or NULL. */
static page_t *need_page(faro_mpe_uses_t *uses, uint32_t number)
{
    page_t *page = find_page(uses, number);
    if (page == NULL) {
        page = malloc(sizeof *page);
        if (page == NULL) {
            return NULL;
        }
        *page = (page_t){.number = number};
        if (tsearch(page, &uses->pages, compare_numbers) == NULL) {
            free(page);
            return NULL;
        }
    }
    if (page->capacity < page->num_runs + 2) {
        const size_t capacity = page->num_runs + page->num_runs / 4 + 2;
        run_t *runs = realloc(page->runs, capacity * sizeof *runs);
        if (runs == NULL) {
            return NULL;
        }
        page->runs = runs;
        page->capacity = capacity;
    }
    return page;
}

faro_status_t faro_mpe_uses_set(faro_mpe_uses_t *uses, uint32_t id, uint32_t count)
{
    page_t *page = need_page(uses, id / IDS_PER_PAGE);
    if (page == NULL) {
        return faro_fail_no_memory("a channel's id");
    }
    /* Replaces the runs that begin at this id or the next. */
    const uint32_t offset = id % IDS_PER_PAGE;
    const size_t begin = runs_before(page, offset);
    const size_t end = runs_before(page, offset + 2);
    run_t runs[2];
    size_t num_runs = 0;
    if (count_after_runs(page, begin) != count) {
        runs[num_runs++] = (run_t){offset, count};
    }
    if (count_after_runs(page, end) != count) {
        runs[num_runs++] = (run_t){offset + 1, count_after_runs(page, end)};
    }
    memmove(&page->runs[begin + num_runs], &page->runs[end], (page->num_runs - end) * sizeof *runs);
    memcpy(&page->runs[begin], runs, num_runs * sizeof *runs);
    page->num_runs = page->num_runs - (end - begin) + num_runs;
    return FARO_OK;
}

static void free_page(void *arg)
{
    page_t *page = arg;
    free(page->runs);
    free(page);
}

void faro_mpe_uses_cleanup(faro_mpe_uses_t *uses)
{
    tdestroy(uses->pages, free_page);
}
