/* comm/self: a job whose ranks are threads of one process. */
#ifndef FARO_MCA_COMM_SELF_H
#define FARO_MCA_COMM_SELF_H

#include <faro/comm_plugin.h>

extern const faro_comm_ops_t faro_comm_self_ops;

#endif
