/*
 * Finding channels. The nth use of an id on each rank is one channel, so a rank counts the uses of
 * every id. A use below that count is open or was closed; one at or above it is still to come.
 */
#include "mca/mpe/base/exchange.h"

#include <search.h>
#include <stdlib.h>

typedef struct id_record {
    uint32_t id; /* first: a pointer to an id serves as a key */
    uint32_t uses;
    faro_link_t channels;
} id_record_t;

static int compare_ids(const void *a, const void *b)
{
    const uint32_t left = *(const uint32_t *)a;
    const uint32_t right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

static id_record_t *find_record(faro_mpe_t *mpe, uint32_t id)
{
    id_record_t *const *node = tfind(&id, &mpe->ids, compare_ids);
    return node != NULL ? *node : NULL;
}

static faro_status_t need_record(faro_mpe_t *mpe, uint32_t id, id_record_t **record)
{
    id_record_t *self = find_record(mpe, id);
    if (self == NULL) {
        self = malloc(sizeof *self);
        if (self == NULL) {
            return faro_fail_no_memory("a channel");
        }
        *self = (id_record_t){.id = id};
        faro_list_init(&self->channels);
        if (tsearch(self, &mpe->ids, compare_ids) == NULL) {
            free(self);
            return faro_fail_no_memory("a channel");
        }
    }
    *record = self;
    return FARO_OK;
}

static faro_channel_t *find_use(id_record_t *record, uint32_t use)
{
    FARO_LIST_FOR_EACH (link, &record->channels) {
        faro_channel_t *channel = FARO_CONTAINER_OF(link, faro_channel_t, of_id);
        if (channel->use == use) {
            return channel;
        }
    }
    return NULL;
}

static faro_status_t need_use(faro_mpe_t *mpe, id_record_t *record, uint32_t use,
                              faro_channel_t **channel)
{
    faro_channel_t *self = find_use(record, use);
    if (self == NULL) {
        self = calloc(1, sizeof *self + (size_t)mpe->size * sizeof self->links[0]);
        if (self == NULL) {
            return faro_fail_no_memory("a channel");
        }
        self->mpe = mpe;
        self->id = record->id;
        self->use = use;
        self->signer = -1;
        self->awaited = (size_t)mpe->size - 1;
        faro_list_init(&self->stalled);
        faro_list_init(&self->offered);
        faro_list_init(&self->arrived);
        faro_list_push_back(&record->channels, &self->of_id);
        faro_list_push_back(&mpe->channels, &self->of_mpe);
    }
    *channel = self;
    return FARO_OK;
}

faro_status_t faro_mpe_next_channel(faro_mpe_t *mpe, uint32_t id, faro_channel_t **channel)
{
    id_record_t *record;
    faro_status_t status = need_record(mpe, id, &record);
    if (status != FARO_OK) {
        return status;
    }
    if (find_use(record, record->uses - 1) != NULL) {
        return faro_fail(FARO_ERR_EXISTS, "id %u is still in use on rank %d", id, mpe->rank);
    }
    status = need_use(mpe, record, record->uses, channel);
    if (status == FARO_OK) {
        record->uses++;
    }
    return status;
}

faro_status_t faro_mpe_find_channel(faro_mpe_t *mpe, uint32_t id, uint32_t use,
                                    faro_channel_t **channel)
{
    id_record_t *record;
    const faro_status_t status = need_record(mpe, id, &record);
    if (status != FARO_OK) {
        return status;
    }
    const bool is_past = (int32_t)(use - record->uses) < 0; /* the counts may wrap */
    if (is_past && find_use(record, use) == NULL) {
        return FARO_END;
    }
    return need_use(mpe, record, use, channel);
}

faro_channel_t *faro_mpe_find_open_channel(faro_mpe_t *mpe, uint32_t id, uint32_t use)
{
    id_record_t *record = find_record(mpe, id);
    faro_channel_t *channel = record != NULL ? find_use(record, use) : NULL;
    return channel != NULL && channel->is_open ? channel : NULL;
}

static void free_channel(faro_channel_t *channel)
{
    faro_list_remove(&channel->of_mpe);
    free(channel);
}

void faro_channel_changed(faro_channel_t *channel)
{
    if (channel->is_open) {
        channel->notify(channel->notify_arg);
    } else if (channel->is_closed && channel->pending == 0) {
        free_channel(channel);
    }
}

void faro_mpe_free_channels(faro_mpe_t *mpe)
{
    FARO_LIST_FOR_EACH (link, &mpe->channels) {
        faro_channel_t *channel = FARO_CONTAINER_OF(link, faro_channel_t, of_mpe);
        faro_mpe_free_op(channel->lent);
        faro_channel_drop_chunks(channel);
        free_channel(channel);
    }
    tdestroy(mpe->ids, free);
}
