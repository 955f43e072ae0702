/* Feeds arbitrary chunks to a real shuffler, and reads what it accepts. */
#ifndef FARO_TESTS_FUZZ_CHUNKS_H
#define FARO_TESTS_FUZZ_CHUNKS_H

#include <faro/text.h>

typedef enum chunks_option {
    CHUNKS_SHARED_LANES = 1 << 0, /* so many partitions that a chunk may have several */
    CHUNKS_SPILLED = 1 << 1       /* they go to disk before they are read */
} chunks_option_t;

/* Each chunk of the input is: the sizes of its body and of its external payloads (16 bits each),
 * its header, its body, and those payloads. */
void check_chunks(faro_text_t input, unsigned options);

#endif
