/* Slabs of device memory. A block takes the first hole that fits, and holes that touch are joined.
 */
#include "mca/accelerator/base/slabs.h"

#include <assert.h>
#include <stdlib.h>

/* What CUDA's own allocations have. */
#define ALIGNMENT ((size_t)256)
/* Slabs grow with what is in use, so that a small shuffle takes little. */
#define SMALLEST_SLAB (8 * FARO_MIB)
#define LARGEST_SLAB (512 * FARO_MIB)

typedef struct hole {
    size_t begin;
    size_t end;
} hole_t;

typedef struct slab {
    faro_link_t link;
    char *start;
    size_t size;
    size_t num_blocks;
    /* In ascending order. There is room for one more than there are blocks, so freeing cannot fail.
     */
    hole_t *holes;
    size_t num_holes;
    size_t capacity;
} slab_t;

static slab_t *slab_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, slab_t, link);
}

void faro_slabs_init(faro_slabs_t *slabs, faro_allocator_t driver)
{
    *slabs = (faro_slabs_t){.driver = driver, .lock = PTHREAD_MUTEX_INITIALIZER};
    faro_list_init(&slabs->slabs);
}

static void remove_hole(slab_t *slab, size_t index)
{
    slab->num_holes--;
    memmove(&slab->holes[index], &slab->holes[index + 1],
            (slab->num_holes - index) * sizeof(hole_t));
}

static faro_status_t carve(slab_t *slab, size_t index, size_t size, void **data)
{
    if (slab->capacity < slab->num_blocks + 2) {
        const size_t capacity = 2 * (slab->num_blocks + 2);
        hole_t *holes = realloc(slab->holes, capacity * sizeof *holes);
        if (holes == NULL) {
            return faro_fail_no_memory("the map of a slab");
        }
        slab->holes = holes;
        slab->capacity = capacity;
    }
    hole_t *hole = &slab->holes[index];
    *data = slab->start + hole->begin;
    hole->begin += size;
    if (hole->begin == hole->end) {
        remove_hole(slab, index);
    }
    slab->num_blocks++;
    return FARO_OK;
}

/* Under the lock. FARO_END if no hole is large enough. */
static faro_status_t fill_hole(faro_slabs_t *self, size_t size, void **data)
{
    FARO_LIST_FOR_EACH (link, &self->slabs) {
        slab_t *slab = slab_at(link);
        for (size_t i = 0; i < slab->num_holes; i++) {
            if (slab->holes[i].end - slab->holes[i].begin >= size) {
                const faro_status_t status = carve(slab, i, size, data);
                self->unused_size -= status == FARO_OK ? size : 0;
                return status;
            }
        }
    }
    return FARO_END;
}

/* Under the lock: how large the slab for a block of `size` is to be, or 0 to refuse it. */
static size_t next_slab_size(faro_slabs_t *self, size_t limit, size_t size)
{
    const size_t slack = limit / 16;
    const size_t wanted = faro_max(faro_max(SMALLEST_SLAB, 4 * size), self->total_size);
    /* A whole number of such blocks, since more of them are likely to follow. */
    const size_t slab_size = faro_min(faro_min(wanted, LARGEST_SLAB), slack) / size * size;
    if (slab_size > size &&
        (self->total_size + slab_size <= limit || self->unused_size + slab_size - size <= slack)) {
        return slab_size;
    }
    if (self->total_size + size > limit && self->unused_size > slack && !self->has_refused) {
        self->has_refused = true;
        return 0;
    }
    return size;
}

/* The slab starts with its first block. */
static faro_status_t add_slab(faro_slabs_t *self, size_t slab_size, size_t size, void **data)
{
    enum { FIRST_CAPACITY = 2 };
    slab_t *slab = malloc(sizeof *slab);
    hole_t *holes = malloc(FIRST_CAPACITY * sizeof *holes);
    faro_status_t status = slab != NULL && holes != NULL
                               ? self->driver.allocate(self->driver.arg, slab_size, data)
                               : faro_fail_no_memory("the map of a slab");
    if (status != FARO_OK) {
        free(slab);
        free(holes);
        return status;
    }
    holes[0] = (hole_t){size, slab_size};
    *slab = (slab_t){.start = *data,
                     .size = slab_size,
                     .num_blocks = 1,
                     .holes = holes,
                     .num_holes = slab_size > size,
                     .capacity = FIRST_CAPACITY};
    pthread_mutex_lock(&self->lock);
    faro_list_push_back(&self->slabs, &slab->link);
    self->total_size += slab_size;
    self->unused_size += slab_size - size;
    pthread_mutex_unlock(&self->lock);
    return FARO_OK;
}

faro_status_t faro_slabs_allocate(faro_slabs_t *slabs, size_t limit, size_t size, void **data)
{
    size = faro_align_up(size, ALIGNMENT);
    pthread_mutex_lock(&slabs->lock);
    faro_status_t status = fill_hole(slabs, size, data);
    const size_t slab_size = status == FARO_END ? next_slab_size(slabs, limit, size) : 0;
    pthread_mutex_unlock(&slabs->lock);
    if (status != FARO_END) {
        return status;
    }
    if (slab_size == 0) {
        return FARO_END;
    }
    status = add_slab(slabs, slab_size, size, data);
    /* A device that is nearly full may still have room for the block alone. */
    return status == FARO_ERR_NO_MEMORY && slab_size > size ? add_slab(slabs, size, size, data)
                                                            : status;
}

static void add_hole(slab_t *slab, hole_t hole)
{
    size_t index = 0;
    while (index < slab->num_holes && slab->holes[index].end < hole.begin) {
        index++;
    }
    while (index < slab->num_holes && slab->holes[index].begin <= hole.end) {
        hole.begin = faro_min(hole.begin, slab->holes[index].begin);
        hole.end = faro_max(hole.end, slab->holes[index].end);
        remove_hole(slab, index);
    }
    memmove(&slab->holes[index + 1], &slab->holes[index],
            (slab->num_holes++ - index) * sizeof hole);
    slab->holes[index] = hole;
}

/* Under the lock. */
static slab_t *slab_of(faro_slabs_t *self, const void *data)
{
    FARO_LIST_FOR_EACH (link, &self->slabs) {
        if ((uintptr_t)data - (uintptr_t)slab_at(link)->start < slab_at(link)->size) {
            return slab_at(link);
        }
    }
    return NULL;
}

bool faro_slabs_hold(faro_slabs_t *slabs, const void *data)
{
    pthread_mutex_lock(&slabs->lock);
    const bool holds = slab_of(slabs, data) != NULL;
    pthread_mutex_unlock(&slabs->lock);
    return holds;
}

void faro_slabs_free(faro_slabs_t *slabs, void *data, size_t size)
{
    size = faro_align_up(size, ALIGNMENT);
    pthread_mutex_lock(&slabs->lock);
    slab_t *slab = slab_of(slabs, data);
    assert(slab != NULL);
    const size_t offset = (size_t)((char *)data - slab->start);
    add_hole(slab, (hole_t){offset, offset + size});
    slabs->unused_size += size;
    slabs->has_refused = false;
    const bool is_empty = --slab->num_blocks == 0;
    if (is_empty) {
        faro_list_remove(&slab->link);
        slabs->total_size -= slab->size;
        slabs->unused_size -= slab->size;
    }
    pthread_mutex_unlock(&slabs->lock);

    if (is_empty) {
        slabs->driver.free(slabs->driver.arg, slab->start, slab->size);
        free(slab->holes);
        free(slab);
    }
}
