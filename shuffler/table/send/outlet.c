/* Opening a table's messages in the shuffler's blocks. */
#include "shuffler/table/send/outlet.h"

faro_status_t faro_outlet_reserve(const faro_outlet_t *outlet, uint32_t partition,
                                  const faro_field_t *field, faro_sink_t *sinks, faro_slot_t *slot)
{
    const faro_schema_t *schema = outlet->schema;
    const faro_field_t *overflow = faro_sinks_find_overflow(field, sinks);
    if (overflow != NULL) {
        return faro_fail(FARO_ERR_LIMIT,
                         "a row or dictionary of column \"%s\" is too large for one Arrow array",
                         faro_schema_column_of(schema, overflow)->name);
    }
    const faro_table_label_t label = {(uint32_t)(field - schema->fields), outlet->serial};
    const faro_status_t status = faro_writer_reserve(outlet->writer, partition, sizeof label,
                                                     faro_table_payload_size(field, sinks), slot);
    if (status == FARO_ERR_LIMIT && label.field > 0) {
        return faro_fail_while(status, "cannot send the dictionary of column \"%s\"",
                               faro_schema_column_of(schema, field)->name);
    }
    if (status == FARO_ERR_LIMIT) {
        return faro_fail_while(status, "cannot send %zu of a table's rows", sinks->length);
    }
    if (status != FARO_OK) {
        return status;
    }
    if (label.field == 0) {
        atomic_fetch_add_explicit(&outlet->rows_sent[partition], sinks->length,
                                  memory_order_relaxed);
    }
    memcpy(slot->metadata, &label, sizeof label);
    faro_table_payload_open(field, sinks, slot->payload);
    return FARO_OK;
}

faro_status_t faro_outlet_send(const faro_outlet_t *outlet, uint32_t partition,
                               const faro_field_t *field, const struct ArrowArray *array,
                               faro_rows_t rows, faro_sink_t *sinks)
{
    faro_slot_t slot;
    faro_sinks_measure_anew(field, array, rows, sinks);
    const faro_status_t status = faro_outlet_reserve(outlet, partition, field, sinks, &slot);
    if (status != FARO_OK) {
        return status;
    }
    faro_sink_append(field, array, &rows, sinks);
    return faro_shuffler_commit(outlet->shuffler, &slot);
}
