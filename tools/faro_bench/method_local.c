/* The baseline that moves nothing: each rank reads back all that it wrote. */
#include "tools/faro_bench/method.h"

static faro_status_t run_local(const trial_t *trial, tally_t *tally)
{
    layout_t *layout = trial->layout;
    layout_fill(layout, &trial->workload, trial->send);
    for (int owner = 0; owner < layout->ranks; owner++) {
        layout_read_share(layout, owner, trial->send + layout->share[owner], tally);
    }
    return FARO_OK;
}

const method_t method_local = {.name = "local", .run = run_local};
