/*
 * The bootstrap service, with which a `comm` component finds its peers:
 *
 *     open -> put my address -> fence -> get each peer's -> connect ... -> fence -> close
 *
 * Open it only in the component's `init`: it starts the launcher's client library, which must not
 * come before MPI_Init. Keys are private to the context. One thread uses a bootstrap at a time.
 * The job is a ticket's or a launcher's. With neither it is rank 0 of 1, and starts no library.
 */
#ifndef FARO_BOOTSTRAP_H
#define FARO_BOOTSTRAP_H

#include <faro/plugin.h>

FARO_BEGIN_DECLS

typedef struct faro_bootstrap faro_bootstrap_t;

/* The longest key, without its terminating zero. */
enum { FARO_BOOTSTRAP_MAX_KEY = 63 };

/* What the environment says of the launcher. It needs no initialising, and its size is fixed: later
 * fields take the place of `reserved`, which is zeroed. */
typedef struct faro_launcher {
    const char *name; /* for messages: "mpirun", "prterun", "hydra", "srun" */
    int rank;         /* or -1 if it does not say */
    int size;         /* or -1 */
    int local_size;   /* ranks on this host, or -1 */
    int local_rank;   /* among those, or -1 */
    int reserved[8];
} faro_launcher_t;

/* Whether this process is a rank of a launcher's job. It starts no library, so a `query` may call
 * it. `launcher` may be NULL. */
FARO_API bool faro_launcher_detect(faro_launcher_t *launcher);

/* Whether the environment has a launcher's variables, and yet this process is a job of its own: it
 * is the only task of a Slurm step without PMIx, or the variables are inherited. */
FARO_API bool faro_launcher_is_overruled(void);
/* Whether they describe a rank that has started this process. */
FARO_API bool faro_launcher_is_inherited(void);

/* Why this context is meant to be one rank among other processes: "a ticket", the launcher's name,
 * or "a named bootstrap". NULL if it is not. This and the next two are for a `query` or an `init`.
 */
FARO_API const char *faro_bootstrap_job_source(const faro_plugin_t *plugin);

static inline bool faro_bootstrap_has_job(const faro_plugin_t *plugin)
{
    return faro_bootstrap_job_source(plugin) != NULL;
}

/* The text that faro_init_ticket was given, or NULL. It is empty inside faro_ticket_create. Never
 * print it. `rank` may be NULL. An engine that uses no bootstrap declines if there is a ticket. */
FARO_API const char *faro_bootstrap_ticket(const faro_plugin_t *plugin, int *rank);

/* Whether faro_bootstrap_open may succeed, or else the reasons. For a `query`. */
FARO_API faro_status_t faro_bootstrap_query(faro_plugin_t *plugin);

/* `bootstrap_base_timeout`: how long a rank waits for the others, with a bootstrap or without. */
FARO_API int64_t faro_bootstrap_timeout_s(const faro_plugin_t *plugin);

/* FARO_ERR_CANCELLED if the program wants faro_init to stop waiting. An `init` that waits for other
 * ranks calls it, on its own thread, at least ten times a second. A fence does so itself. */
FARO_API faro_status_t faro_bootstrap_check_cancelled(const faro_plugin_t *plugin);

/* Every rank opens its bootstraps in the same order. With a ticket, this waits for all of them. */
FARO_API faro_status_t faro_bootstrap_open(faro_plugin_t *plugin, faro_bootstrap_t **bootstrap);
FARO_API void faro_bootstrap_close(faro_bootstrap_t *bootstrap);

/* Whether a bootstrap has ever started a launcher's client library in this process. From then on it
 * is too late for MPI_Init. */
FARO_API bool faro_bootstrap_has_started(void);

FARO_API int faro_bootstrap_rank(const faro_bootstrap_t *bootstrap);
FARO_API int faro_bootstrap_size(const faro_bootstrap_t *bootstrap);

/* Whether the ranks outlive one that dies, as those of a ticket do. The engine must then report the
 * loss, and never abort. */
FARO_API bool faro_bootstrap_must_survive(const faro_bootstrap_t *bootstrap);

/* Whether the ranks have found each other over loopback, as with a ticket that names no host. The
 * engine then needs no other interface, and should listen on none unless the user says so. */
FARO_API bool faro_bootstrap_is_on_loopback(const faro_bootstrap_t *bootstrap);

/* Publishes a copy of `value`, which peers can get after the next fence. */
FARO_API faro_status_t faro_bootstrap_put(faro_bootstrap_t *bootstrap, const char *key,
                                          const void *value, size_t size);
/* The value is the bootstrap's, and valid until its next `get`. If the peer put no such key, the
 * message names the peer, this rank's component, and the likely cause. */
FARO_API faro_status_t faro_bootstrap_get(faro_bootstrap_t *bootstrap, int peer, const char *key,
                                          const void **value, size_t *size);

/* A fence completes once every rank has started it. `test` gives FARO_ERR_AGAIN until then, so that
 * a transport can keep making progress. It fails once a rank is reported dead, or after
 * `bootstrap_base_timeout`. */
FARO_API faro_status_t faro_bootstrap_fence_start(faro_bootstrap_t *bootstrap);
FARO_API faro_status_t faro_bootstrap_fence_test(faro_bootstrap_t *bootstrap);
/* Starts a fence that need bring no keys, which is cheaper. Use it before closing. All ranks must
 * start the same kind. */
FARO_API faro_status_t faro_bootstrap_barrier_start(faro_bootstrap_t *bootstrap);
/* Starts a fence, and sleeps until it completes or fails. */
FARO_API faro_status_t faro_bootstrap_fence(faro_bootstrap_t *bootstrap);

/* Job events: takes the next rank that is reported dead, if there is one. It is cheap enough for
 * every `progress`. With a ticket, a rank that has closed its bootstrap is reported too, so an
 * engine that takes these reports must fence before it closes. */
FARO_API bool faro_bootstrap_next_lost(faro_bootstrap_t *bootstrap, int *peer);
/* Until the bootstrap is closed, `notify` runs after each such report, so that a sleeper can be
 * woken. It runs on any thread, and must not use the bootstrap. */
FARO_API void faro_bootstrap_watch(faro_bootstrap_t *bootstrap, void (*notify)(void *arg),
                                   void *arg);

/* Asks the launcher, if there is one, to end the job. */
FARO_API void faro_bootstrap_abort(faro_bootstrap_t *bootstrap, int exit_code, const char *reason);

FARO_END_DECLS

#endif
