/* An mca with the toy framework, whose component path and home are the test's folder. */
#ifndef FARO_TESTS_MCA_FIXTURE_H
#define FARO_TESTS_MCA_FIXTURE_H

#include "mca/base/base.h"
#include "tests/mca/base/toy.h"
#include "tests/support/harness.h"

#define TOY_FOLDER TEST_BUILDDIR "/tests/mca/base"
#define TOY_LIBRARY TOY_FOLDER "/toy_plugins.so"

extern const faro_framework_t toy_framework;

/* Enters the test's folder, and puts there a toy plugin of each name, separated by blanks. */
void toy_set_up(const char *names);

void toy_write(const char *path, const char *text);
void toy_copy(const char *from, const char *to);

/* Ends this thread's last mca, and makes another. `settings` is a SETTING_LIST, or NULL. */
faro_status_t toy_create(const faro_setting_t *settings);
faro_mca_t *toy_mca(void);
void toy_destroy(void);

/* toy_create, and then a selection, whose first component counts as selected. */
faro_status_t toy_select(const faro_setting_t *settings);
/* Its outcome: "toy/high toy/low", and the first of those. */
const char *toy_accepted(void);
faro_plugin_t *toy_first(void);

/* The calls that this thread's components have had since toy_create. */
const char *toy_journal(void);

/* Gathers what is written to standard error in between. */
void toy_capture(void);
const char *toy_captured(void);

/* What faro_mca_print_warnings prints, which must be this many lines. */
const char *toy_warnings(size_t lines);

#endif
