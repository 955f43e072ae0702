/* What the user is told of a record that is refused. */
#ifndef FARO_SHUFFLE_FAULTS_H
#define FARO_SHUFFLE_FAULTS_H

#include "records.h"

/* Describes the fault of the record that starts `text`. The caller adds its place. */
faro_status_t fault_describe(const format_t *format, split_fault_t fault, faro_text_t text);

#endif
