/*
 * comm/chaos: an engine for tests, never installed. It stands in front of a real one and misbehaves
 * as its parameters say; with none it only passes packets on.
 *
 *     mca_base_component_path=BUILD/tests/mca/comm/chaos/.libs:BUILD/.libs/faro
 *     comm=chaos,ucx                 or chaos,self or chaos,mpi
 *     comm_chaos_seed=7              the same packets then meet the same fates
 *
 * Tiny limits, to make the base split:
 *     comm_chaos_max_packet=64  comm_chaos_max_transfer=100  comm_chaos_one_sided=0 or 1
 *     comm_chaos_max_registrations=1
 * Reading the memory of accelerator/mock, in gets and puts only:
 *     comm_chaos_one_sided=1  comm_chaos_device_memory=1
 * Weather that Faro must get through, in packets per thousand:
 *     comm_chaos_delay (which reorders too)  comm_chaos_again
 * Failures that must end in an error on every rank:
 *     comm_chaos_fail  comm_chaos_corrupt_header  comm_chaos_corrupt_data (needs checksum=1)
 * Breaches of the contract, for faro_conform to catch:
 *     comm_chaos_drop  comm_chaos_duplicate  comm_chaos_corrupt_data  comm_chaos_early
 *     comm_chaos_early_put=1  comm_chaos_leaks=1  comm_chaos_claims_one_sided=1
 * The last two groups spare what comm_chaos_rank, _after and _min_data rule out.
 *
 * In a Check test, test_run_chaos of tests/mca/comm/chaos/run.h sets the first two lines.
 */
#ifndef FARO_TESTS_CHAOS_H
#define FARO_TESTS_CHAOS_H

#include <faro/comm_plugin.h>

#include <stdatomic.h>

/* The plugin exports one of these as faro_chaos_counts. It counts for the whole process. */
typedef struct chaos_counts {
    atomic_long registrations;
    atomic_long writable_by_peers;
    atomic_long refusals;
    atomic_long transfers;
} chaos_counts_t;

typedef struct chaos_config {
    int64_t seed;
    size_t max_packet;
    size_t max_transfer;
    bool one_sided;
    bool device_memory;
    int64_t max_registrations;
    bool early_put, leaks, claims_one_sided;
    int threads;
    int64_t delay, again;
    int64_t fail, corrupt_header, corrupt_data, drop, duplicate, early;
    int64_t rank;
    int64_t after;
    size_t min_data;
} chaos_config_t;

typedef struct chaos {
    const chaos_config_t *config;
    faro_comm_base_t *base;
    faro_comm_ops_t next;
    void *next_module;
    faro_comm_info_t info;
    uint64_t random;
    int64_t packets;
    struct parcel *parcels;
    int64_t registrations; /* that have not ended */
    struct late_put *late_puts;
} chaos_t;

/* True `per_thousand` times in a thousand. */
bool faro_chaos_happens(chaos_t *chaos, int64_t per_thousand);

/* packets.c */
faro_status_t faro_chaos_send(void *module, const faro_packet_t *packet, faro_comm_op_t *op);
unsigned faro_chaos_progress(void *module);
bool faro_chaos_holds_packets(const chaos_t *chaos);
void faro_chaos_drop_parcels(chaos_t *chaos);

/* one_sided.c */
enum { CHAOS_KEY_SIZE = 40 };
void faro_chaos_write_late_puts(chaos_t *chaos);
faro_status_t faro_chaos_mem_register_access(void *module, const faro_comm_memory_t *memory,
                                             void **registration);
faro_status_t faro_chaos_mem_register(void *module, void *address, size_t size,
                                      faro_memory_kind_t kind, void **registration);
void faro_chaos_mem_unregister(void *module, void *registration);
faro_status_t faro_chaos_mem_pack(void *module, void *registration, void *key, size_t *key_size);
faro_status_t faro_chaos_mem_unpack(void *module, int peer, const void *key, size_t key_size,
                                    void **remote_key);
void faro_chaos_remote_release(void *module, void *remote_key);
faro_status_t faro_chaos_get(void *module, const faro_rma_t *rma, faro_comm_op_t *op);
faro_status_t faro_chaos_put(void *module, const faro_rma_t *rma, faro_comm_op_t *op);

#endif
