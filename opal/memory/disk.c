/* Which parts of the spill file are in use, and by whom. */
#include "opal/memory/disk.h"

#include "opal/memory/spill_file.h"
#include "opal/util/util.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define ZONE_SIZE (4 * FARO_MIB)
/* How many stale zones are worth a call to the file system. */
enum { RECLAIM_STEP = 2 };

typedef enum zone_state {
    ZONE_EMPTY,
    ZONE_USED,
    ZONE_STALE,  /* free, but it still takes space */
    ZONE_PUNCHED /* a hole is being made there, with no lock held */
} zone_state_t;

typedef struct zone {
    const faro_disk_area_t *owner;
    uint32_t live; /* bytes */
    zone_state_t state;
} zone_t;

struct faro_disk {
    pthread_mutex_t lock;
    /* These two do not change while there is an extent. */
    char *directory;
    int fd;
    bool is_named;

    zone_t *zones;
    size_t num_zones;
    size_t first_free; /* no zone before it is free */
    size_t num_busy;   /* used or being punched */
    size_t num_stale;

    void (*notify)(void *arg);
    void *notify_arg;
};

static faro_status_t set_directory(faro_disk_t *disk, const char *directory)
{
    disk->directory = strdup(directory);
    return disk->directory != NULL ? FARO_OK : faro_fail_no_memory("the spill space");
}

faro_status_t faro_disk_create(const char *directory, faro_disk_t **disk)
{
    faro_disk_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("the spill space");
    }
    *self = (faro_disk_t){
        .lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1, .is_named = directory[0] != '\0'};
    const faro_status_t status = self->is_named ? set_directory(self, directory) : FARO_OK;
    if (status != FARO_OK) {
        free(self);
        return status;
    }
    *disk = self;
    return FARO_OK;
}

void faro_disk_destroy(faro_disk_t *disk)
{
    if (disk != NULL) {
        faro_disk_reclaim(disk);
        free(disk->zones);
        free(disk->directory);
        free(disk);
    }
}

void faro_disk_on_freed(faro_disk_t *disk, void (*notify)(void *arg), void *arg)
{
    disk->notify = notify;
    disk->notify_arg = arg;
}

faro_status_t faro_disk_check(const faro_disk_t *disk)
{
    if (!disk->is_named) {
        return FARO_OK;
    }
    struct stat status;
    int error = stat(disk->directory, &status) != 0 ? errno : 0;
    if (error == 0 && !S_ISDIR(status.st_mode)) {
        error = ENOTDIR;
    }
    if (error == 0 && faccessat(AT_FDCWD, disk->directory, W_OK | X_OK, AT_EACCESS) != 0) {
        error = errno;
    }
    return error == 0 ? FARO_OK
                      : faro_fail_errno(error, "cannot use spill_dir %s", disk->directory);
}

/* The functions from here to faro_disk_reserve need the lock. */

static faro_status_t open_file(faro_disk_t *disk)
{
    if (disk->directory == NULL) {
        const char *directory;
        faro_status_t status = faro_spill_file_default_directory(&directory);
        if (status != FARO_OK || (status = set_directory(disk, directory)) != FARO_OK) {
            return status;
        }
    }
    return faro_spill_file_open(disk->directory, &disk->fd);
}

static bool is_busy(zone_state_t state)
{
    return state == ZONE_USED || state == ZONE_PUNCHED;
}

static void set_zone(faro_disk_t *disk, size_t number, zone_t zone)
{
    const zone_state_t before = disk->zones[number].state;
    disk->num_busy += (size_t)(is_busy(zone.state) - is_busy(before));
    disk->num_stale += (size_t)((zone.state == ZONE_STALE) - (before == ZONE_STALE));
    disk->zones[number] = zone;
    if (!is_busy(zone.state)) {
        disk->first_free = faro_min(disk->first_free, number);
    }
}

static void notify_if_due(const faro_disk_t *disk)
{
    if (disk->notify != NULL && (disk->num_stale >= RECLAIM_STEP || disk->num_busy == 0)) {
        disk->notify(disk->notify_arg);
    }
}

static void free_range(faro_disk_t *disk, uint64_t start, uint64_t end)
{
    while (start < end) {
        const size_t number = start / ZONE_SIZE;
        const size_t size = faro_min(end, (number + 1) * ZONE_SIZE) - start;
        disk->zones[number].live -= (uint32_t)size;
        if (disk->zones[number].live == 0) {
            set_zone(disk, number, (zone_t){.state = ZONE_STALE});
            notify_if_due(disk);
        }
        start += size;
    }
}

/* The first of `count` free zones in a row, which may reach past the last zone. */
static size_t find_zones(faro_disk_t *disk, size_t count)
{
    while (disk->first_free < disk->num_zones && is_busy(disk->zones[disk->first_free].state)) {
        disk->first_free++;
    }
    size_t first = disk->first_free;
    for (size_t number = first; number < faro_min(first + count, disk->num_zones); number++) {
        first = is_busy(disk->zones[number].state) ? number + 1 : first;
    }
    return first;
}

static faro_status_t add_zones(faro_disk_t *disk, size_t needed)
{
    const size_t count = faro_max(needed, 2 * disk->num_zones);
    zone_t *zones = reallocarray(disk->zones, count, sizeof zones[0]);
    if (zones == NULL) {
        return faro_fail_no_memory("the spill space");
    }
    memset(zones + disk->num_zones, 0, (count - disk->num_zones) * sizeof zones[0]);
    disk->zones = zones;
    disk->num_zones = count;
    return FARO_OK;
}

static faro_status_t extend(faro_disk_area_t *area, size_t size)
{
    faro_disk_t *disk = area->disk;
    size_t count = (size + ZONE_SIZE - 1) / ZONE_SIZE;
    const size_t first = find_zones(disk, count);
    faro_status_t status = disk->fd < 0 ? open_file(disk) : FARO_OK;
    if (status == FARO_OK && first + count > disk->num_zones) {
        status = add_zones(disk, first + count);
    }
    if (status != FARO_OK) {
        return status;
    }
    const uint64_t start = first * ZONE_SIZE;
    const bool goes_on = start == area->end;
    if (goes_on) {
        count = (size - (area->end - area->next) + ZONE_SIZE - 1) / ZONE_SIZE;
    }
    for (size_t number = first; number < first + count; number++) {
        set_zone(disk, number, (zone_t){area, ZONE_SIZE, ZONE_USED});
    }
    if (!goes_on) {
        free_range(disk, area->next, area->end);
        area->next = start;
    }
    area->end = start + count * ZONE_SIZE;
    return FARO_OK;
}

faro_status_t faro_disk_reserve(faro_disk_area_t *area, size_t size, faro_extent_t *extent)
{
    const size_t whole = size + FARO_EXTENT_TRAILER;
    pthread_mutex_lock(&area->disk->lock);
    const faro_status_t status = whole > area->end - area->next ? extend(area, whole) : FARO_OK;
    if (status == FARO_OK) {
        *extent = (faro_extent_t){area->next, size};
        area->next += whole;
    }
    pthread_mutex_unlock(&area->disk->lock);
    return status;
}

faro_status_t faro_disk_write(faro_disk_t *disk, faro_extent_t extent, const void *data)
{
    return faro_spill_file_write(disk->fd, disk->directory, extent, data);
}

faro_status_t faro_disk_append(faro_disk_area_t *area, const void *data, size_t size,
                               faro_extent_t *extent)
{
    faro_extent_t place;
    faro_status_t status = faro_disk_reserve(area, size, &place);
    if (status != FARO_OK) {
        return status;
    }
    status = faro_disk_write(area->disk, place, data);
    if (status != FARO_OK) {
        faro_disk_free(area->disk, place);
        return status;
    }
    *extent = place;
    return FARO_OK;
}

faro_status_t faro_disk_read(faro_disk_t *disk, faro_extent_t extent, void *data)
{
    return faro_spill_file_read(disk->fd, disk->directory, extent, data);
}

void faro_disk_prefetch(faro_disk_t *disk, faro_extent_t extent)
{
    if (extent.size > 0) {
        (void)posix_fadvise(disk->fd, (off_t)extent.offset, (off_t)extent.size,
                            POSIX_FADV_WILLNEED);
    }
}

void faro_disk_free(faro_disk_t *disk, faro_extent_t extent)
{
    if (extent.size > 0) {
        pthread_mutex_lock(&disk->lock);
        free_range(disk, extent.offset, extent.offset + extent.size + FARO_EXTENT_TRAILER);
        pthread_mutex_unlock(&disk->lock);
    }
}

void faro_disk_clear(faro_disk_area_t *area)
{
    faro_disk_t *disk = area->disk;
    pthread_mutex_lock(&disk->lock);
    if (area->end > 0) {
        for (size_t number = 0; number < disk->num_zones; number++) {
            if (disk->zones[number].owner == area) {
                set_zone(disk, number, (zone_t){.state = ZONE_STALE});
            }
        }
        area->next = area->end = 0;
        notify_if_due(disk);
    }
    pthread_mutex_unlock(&disk->lock);
}

void faro_disk_absorb(faro_disk_area_t *area, faro_disk_area_t *other)
{
    faro_disk_t *disk = area->disk;
    pthread_mutex_lock(&disk->lock);
    if (other->end > 0) {
        for (size_t number = 0; number < disk->num_zones; number++) {
            if (disk->zones[number].owner == other) {
                disk->zones[number].owner = area;
            }
        }
        free_range(disk, area->next, area->end);
        area->next = other->next;
        area->end = other->end;
        other->next = other->end = 0;
    }
    pthread_mutex_unlock(&disk->lock);
}

/* Empties the stale zones from `first` on, and returns the next zone. It lets go of the lock
 * meanwhile. */
static size_t punch(faro_disk_t *disk, size_t first)
{
    size_t end = first;
    while (end < disk->num_zones && disk->zones[end].state == ZONE_STALE) {
        set_zone(disk, end++, (zone_t){.state = ZONE_PUNCHED});
    }
    pthread_mutex_unlock(&disk->lock);
    /* Where the file system cannot do this, the space is used again, or goes with the file. */
    (void)fallocate(disk->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                    (off_t)(first * ZONE_SIZE), (off_t)((end - first) * ZONE_SIZE));
    pthread_mutex_lock(&disk->lock);
    for (size_t number = first; number < end; number++) {
        set_zone(disk, number, (zone_t){.state = ZONE_EMPTY});
    }
    return end;
}

void faro_disk_reclaim(faro_disk_t *disk)
{
    pthread_mutex_lock(&disk->lock);
    for (size_t number = 0;
         number < disk->num_zones && disk->num_busy > 0 && disk->num_stale > 0;) {
        number = disk->zones[number].state == ZONE_STALE ? punch(disk, number) : number + 1;
    }
    const int unused = disk->num_busy == 0 ? disk->fd : -1;
    if (unused >= 0) {
        disk->fd = -1;
        disk->num_zones = disk->num_stale = disk->first_free = 0;
    }
    pthread_mutex_unlock(&disk->lock);
    if (unused >= 0) {
        (void)close(unused); /* nothing in it is wanted */
    }
}
