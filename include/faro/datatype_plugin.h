/* How a `comm` component brings a datatype module of its own. The base keeps every type's layout
 * itself, and uses that wherever the module gives FARO_ERR_NOT_SUPPORTED. */
#ifndef FARO_DATATYPE_PLUGIN_H
#define FARO_DATATYPE_PLUGIN_H

#include <faro/datatype.h>

FARO_BEGIN_DECLS

typedef struct faro_datatype_ops faro_datatype_ops_t;

FARO_END_DECLS

#endif
