/* mpe/tag: carries chunks over any engine. */
#ifndef FARO_MPE_TAG_H
#define FARO_MPE_TAG_H

#include <faro/mpe_plugin.h>

typedef struct faro_mpe_tag_config {
    size_t eager_size;
} faro_mpe_tag_config_t;

extern const faro_mpe_ops_t faro_mpe_tag_ops;

#endif
