/*
 * Faro: repartitions data across the processes of a job. This is the header for programs.
 *
 * What is built against these headers runs on every later library of the same soname. A
 * struct grows in one of these ways, or else never changes:
 *
 *   - it starts with `struct_size`, and gains fields at its end, where zero is the old behaviour;
 *   - likewise, if it ends with such a struct, or if each call that takes it is told its size;
 *   - it ends with `reserved` room, which the caller leaves alone;
 *   - its comment says that the library makes it, and may append fields.
 *
 * Enumerations gain values, so expect one that you do not know.
 */
#ifndef FARO_FARO_H
#define FARO_FARO_H

#include <faro/accelerator.h>
#include <faro/aggregator.h>
#include <faro/buffer.h>
#include <faro/collective.h>
#include <faro/comm.h>
#include <faro/context.h>
#include <faro/hosts.h>
#include <faro/inline.h>
#include <faro/reader.h>
#include <faro/shuffler.h>
#include <faro/statistics.h>
#include <faro/status.h>
#include <faro/table.h>
#include <faro/ticket.h>
#include <faro/version.h>
#include <faro/writer.h>

#endif
