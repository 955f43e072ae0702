/* Brings the ranks' verdicts on one promise together. */
#ifndef FARO_CONFORM_POOL_H
#define FARO_CONFORM_POOL_H

#include "probe.h"

/* Collective. Returns the worst verdict, of the lowest rank that has it, and clears the probe's. */
verdict_t pool_verdicts(probe_t *probe);

#endif
