/* The edit distance between two names (optimal string alignment). */
#include "mca/base/spelling.h"

#include "opal/util/util.h"

#include <ctype.h>

/* Letters past this many are not compared. */
enum { LONGEST = 96 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

size_t faro_spelling_distance(faro_text_t a, faro_text_t b)
{
    const size_t height = faro_min(a.size, LONGEST);
    const size_t width = faro_min(b.size, LONGEST);
    /* rows[i % 3][j] is the distance between the first i letters of a and the first j of b. */
    size_t rows[3][LONGEST + 1] = {{0}};
    for (size_t i = 0; i <= height; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3];
        const size_t *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= width; j++) {
            if (i == 0 || j == 0) {
                row[j] = i + j;
                continue;
            }
            row[j] = faro_min(faro_min(above[j], row[j - 1]) + 1,
                              above[j - 1] + !same_letter(a.data[i - 1], b.data[j - 1]));
            if (i > 1 && j > 1 && same_letter(a.data[i - 1], b.data[j - 2]) &&
                same_letter(a.data[i - 2], b.data[j - 1])) {
                row[j] = faro_min(row[j], two_above[j - 2] + 1);
            }
        }
    }
    return rows[height % 3][width];
}

void faro_guess_offer(faro_guess_t *guess, const char *name)
{
    const size_t distance = faro_spelling_distance(guess->typed, faro_text_of(name));
    if (guess->nearest == NULL || distance < guess->distance) {
        guess->nearest = name;
        guess->distance = distance;
    }
}
