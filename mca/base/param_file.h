/*
 * The syntax of a parameter file. Pure functions: they read only the bytes that they are given.
 *
 *     # a comment, on a line of its own or after a blank
 *     memory_limit = 1.5G
 *     spill_dir = "/scratch/run #2"     # quotes, double or single, keep blanks and '#'
 */
#ifndef FARO_MCA_BASE_PARAM_FILE_H
#define FARO_MCA_BASE_PARAM_FILE_H

#include <faro/text.h>

#include <faro/status.h>

typedef struct faro_param_file {
    faro_text_t rest;
    /* The number of the line last read, from 1. */
    size_t line;
} faro_param_file_t;

faro_param_file_t faro_param_file_start(const char *bytes, size_t size);

/* FARO_OK with the next assignment, FARO_END, or FARO_ERR_INVALID with the line's fault. */
faro_status_t faro_param_file_next(faro_param_file_t *file, faro_text_t *name, faro_text_t *value);

#endif
