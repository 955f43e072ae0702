/* Faro: repartitions data across the processes of a job. This is the header for programs. */
#ifndef FARO_FARO_H
#define FARO_FARO_H

#include <faro/accelerator.h>
#include <faro/buffer.h>
#include <faro/collective.h>
#include <faro/comm.h>
#include <faro/context.h>
#include <faro/reader.h>
#include <faro/shuffler.h>
#include <faro/statistics.h>
#include <faro/status.h>
#include <faro/version.h>
#include <faro/writer.h>

#endif
