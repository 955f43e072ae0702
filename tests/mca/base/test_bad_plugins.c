/* Files that must not be trusted, and tables of other releases that must be. */
#include "opal/util/util.h"
#include "tests/mca/base/fixture.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* It is skipped with one warning, or is an error if named; neither calls it, nor prints at once. */
static void assert_refused(const char *name, const char *reason)
{
    test_note("with toy/%s", name);
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/mca_toy_%s.so", test_directory(), name);

    toy_capture();
    const faro_status_t status = toy_select(NULL);
    const char *printed = toy_captured();
    ASSERT_OK(status);
    ck_assert_str_eq(printed, "");
    ck_assert_str_eq(toy_journal(), "open toy/low;query toy/low;");
    ASSERT_CONTAINS(toy_warnings(1), "skipping", path, reason);

    char filter[NAME_MAX];
    (void)snprintf(filter, sizeof filter, "low,%s", name);
    ASSERT_FAILS(FARO_ERR_PLUGIN, toy_select(SETTING_LIST({"toy", filter})), path, reason);
    ASSERT(remove(path) == 0);
}

SERIAL_TEST(each_bad_descriptor_has_its_own_reason)
{
    static const char *const cases[][2] = {
        {"absent", "does not export faro_mca_toy_absent_component"},
        {"short_descriptor", "descriptor is too short"},
        {"mca_version", "MCA version 77.0, and this library has 1."},
        {"api_version", "version 2.1 of the toy framework, and this library has 3.1"},
        {"other_name", "component as 'stranger', but the file's name says 'other_name'"},
        {"no_name", "component as ''"},
        {"other_framework", "framework as 'comm', but the file's name says 'toy'"},
        {"no_table", "no table of operations"},
        {"short_table", "table of operations is too short"},
        {"empty_slot", "lacks the required slot 'required'"},
        {"short_rows", "parameter rows are too short"},
        {"huge_config", "config_size"},
        {"stray_row", "'x' lies outside config_size"},
        {"odd_type", "'x' has a type"},
        {"no_choices", "no choices"},
        {"bad_default", "'x' has a default"},
        {"twice", "'x' is declared twice"},
        {"own_priority", "'priority' is one that every component has"},
    };
    toy_set_up("low");
    for (size_t i = 0; i < FARO_ARRAY_SIZE(cases); i++) {
        toy_set_up(cases[i][0]);
        assert_refused(cases[i][0], cases[i][1]);
    }
}

SERIAL_TEST(a_file_that_is_no_library_is_refused)
{
    static const char file[] = "mca_toy_x.so";
    toy_set_up("low");
    toy_write(file, "");
    assert_refused("x", "the loader refuses it (file too short)");
    toy_write(file, "/* A linker script, long enough to be taken for the header of a library. */");
    assert_refused("x", "the loader refuses it (invalid ELF header)");
    ASSERT(mkdir(file, S_IRWXU) == 0);
    assert_refused("x", "not a regular file");
    ASSERT(mkfifo(file, S_IRWXU) == 0);
    assert_refused("x", "not a regular file");
    ASSERT(symlink("nowhere", file) == 0);
    assert_refused("x", "cannot be read: No such file");
    toy_copy(TOY_FOLDER "/toy_unlinked.so", file);
    assert_refused("x", "the loader refuses it (only ET_DYN");
}

SERIAL_TEST(what_a_library_lacks_is_named)
{
    toy_set_up("low");
    toy_copy(TOY_FOLDER "/toy_unresolved.so", "mca_toy_x.so");
    assert_refused("x", "an unresolved symbol (undefined symbol: toy_provided");
    toy_copy(TOY_FOLDER "/toy_dependent.so", "mca_toy_x.so");
    assert_refused("x", "a library that it needs is missing (libtoy-absent.so");
}

SERIAL_TEST(shorter_tables_load_and_their_gaps_are_zero)
{
    toy_set_up("older");
    ASSERT_OK(toy_select(NULL));
    const toy_ops_t *ops = faro_plugin_ops(toy_first());
    ASSERT(ops->struct_size == sizeof *ops && ops->required() == TOY_ANSWER);
    ASSERT(ops->optional == NULL);
    ck_assert_str_eq(toy_journal(), "");
}

SERIAL_TEST(longer_tables_load)
{
    toy_set_up("newer");
    ASSERT_OK(toy_select(NULL));
    const toy_ops_t *ops = faro_plugin_ops(toy_first());
    const toy_config_t *config = faro_plugin_config(toy_first());
    ASSERT(ops->struct_size == sizeof *ops && ops->optional() == TOY_ANSWER);
    ASSERT(config->count == 5 && config->bytes == 2048);
    toy_warnings(0);
}
