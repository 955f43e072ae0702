/* Telling a rank from a process that a rank has started, which has the same environment. */
#ifndef FARO_MCA_BOOTSTRAP_INHERITED_H
#define FARO_MCA_BOOTSTRAP_INHERITED_H

#include <faro/status.h>

/* Whether another process has taken the rank that the launcher's variables describe. */
bool faro_rank_is_taken_by_another(void);

/* Tells the processes that this one starts from now on that the rank is taken. */
faro_status_t faro_rank_take(void);

#endif
