/* The ring of ranges, and their trace events. Whoever owns a stream checks it for errors. */
#include "opal/stats/timeline.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { RANGES_AT_ONCE = 2048 };

typedef struct entry {
    int64_t begin_ns;
    int64_t end_ns;
    faro_timer_t timer;
    uint32_t shuffle;
    pid_t thread;
} entry_t;

struct faro_timeline {
    int64_t created_ns;
    size_t capacity;
    uint64_t written; /* the number of the first range that has not been */

    pthread_mutex_t lock;
    uint64_t recorded;
    entry_t entries[];
};

faro_status_t faro_timeline_create(size_t capacity, faro_timeline_t **timeline)
{
    faro_timeline_t *self = malloc(sizeof *self + capacity * sizeof self->entries[0]);
    if (self == NULL) {
        return faro_fail_no_memory("the ranges of statistics_trace");
    }
    *self = (faro_timeline_t){
        .created_ns = faro_now_ns(), .capacity = capacity, .lock = PTHREAD_MUTEX_INITIALIZER};
    *timeline = self;
    return FARO_OK;
}

void faro_timeline_destroy(faro_timeline_t *timeline)
{
    free(timeline);
}

static pid_t this_thread(void)
{
    static FARO_THREAD_LOCAL pid_t id;
    if (id == 0) {
        id = (pid_t)syscall(SYS_gettid);
    }
    return id;
}

void faro_timeline_record(faro_timeline_t *timeline, faro_timer_t timer, uint32_t shuffle,
                          int64_t begin_ns, int64_t end_ns)
{
    const entry_t entry = {begin_ns, end_ns, timer, shuffle, this_thread()};
    pthread_mutex_lock(&timeline->lock);
    timeline->entries[timeline->recorded++ % timeline->capacity] = entry;
    pthread_mutex_unlock(&timeline->lock);
}

uint64_t faro_timeline_dropped(const faro_timeline_t *timeline)
{
    return timeline->recorded - faro_min(timeline->recorded, timeline->capacity);
}

/* In microseconds, and not by %f, whose decimal point is that of the program's locale. */
static void write_time(const char *key, int64_t ns, FILE *out)
{
    (void)fprintf(out, ",\"%s\":%" PRId64 ".%03" PRId64, key, ns / FARO_NS_PER_US,
                  ns % FARO_NS_PER_US);
}

/* Leaves the event's object open. */
static void open_event(const entry_t *entry, char phase, int rank, int64_t time_ns, FILE *out)
{
    (void)fprintf(out,
                  ",\n{\"name\":\"%s\",\"cat\":\"faro\",\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,"
                  "\"args\":{\"shuffle\":%" PRIu32 "}",
                  faro_timer_name(entry->timer), phase, rank, entry->thread, entry->shuffle);
    write_time("ts", time_ns, out);
}

/* A range that does not nest on a thread is a pair of asynchronous events. */
static void write_range(const entry_t *entry, uint64_t number, int rank, int64_t zero_ns, FILE *out)
{
    if (!faro_timer_crosses_threads(entry->timer)) {
        open_event(entry, 'X', rank, entry->begin_ns - zero_ns, out);
        write_time("dur", entry->end_ns - entry->begin_ns, out);
        (void)fputc('}', out);
        return;
    }
    for (int end = 0; end < 2; end++) {
        open_event(entry, end ? 'e' : 'b', rank, (end ? entry->end_ns : entry->begin_ns) - zero_ns,
                   out);
        (void)fprintf(out, ",\"id2\":{\"local\":\"0x%" PRIx64 "\"}}", number);
    }
}

bool faro_timeline_write_some(faro_timeline_t *timeline, int rank, int64_t zero_ns, FILE *out)
{
    /* Between hosts `zero_ns` is an estimate, and viewers drop what lies before it. */
    zero_ns = zero_ns < timeline->created_ns ? zero_ns : timeline->created_ns;
    const uint64_t first = faro_max(timeline->written, faro_timeline_dropped(timeline));
    timeline->written = faro_min(first + RANGES_AT_ONCE, timeline->recorded);
    for (uint64_t number = first; number < timeline->written; number++) {
        write_range(&timeline->entries[number % timeline->capacity], number, rank, zero_ns, out);
    }
    return timeline->written < timeline->recorded;
}
