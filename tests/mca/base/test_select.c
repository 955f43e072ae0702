/* The component path, filters, priorities, and a component's life. */
#include "tests/mca/base/fixture.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define ASSERT_ACCEPTED(names, ...)                                                                \
    do {                                                                                           \
        ASSERT_OK(toy_select(SETTING_LIST(__VA_ARGS__)));                                          \
        ck_assert_str_eq(toy_accepted(), names);                                                   \
    } while (0)

SERIAL_TEST(components_come_by_priority_and_then_by_name)
{
    toy_set_up("low middle high");
    ASSERT_ACCEPTED("toy/high toy/middle toy/low", {"toy", ""});
    ASSERT_ACCEPTED("toy/low toy/high toy/middle", {"toy_low_priority", "90"});
    ASSERT_ACCEPTED("toy/high toy/low toy/middle", {"toy_low_priority", "20"});
    toy_set_up("eager");
    ASSERT_ACCEPTED("toy/eager toy/high", {"toy", "high,eager"});
}

SERIAL_TEST(a_filter_includes_or_excludes)
{
    toy_set_up("low middle high");
    ASSERT_ACCEPTED("toy/middle toy/low", {"toy", "low, middle"});
    ASSERT(faro_plugin_is_named(toy_first()));
    ASSERT_ACCEPTED("toy/middle", {"toy", "^high,low"});
    ASSERT(!faro_plugin_is_named(toy_first()));
    toy_warnings(0);
}

SERIAL_TEST(a_malformed_filter_is_a_bad_value)
{
    toy_set_up("");
    for (const char *const *text = (const char *const[]){"a,^b", "^a,^b", "^", "a,,b", ",", NULL};
         *text != NULL; text++) {
        ASSERT_FAILS(FARO_ERR_INVALID, toy_create(SETTING_LIST({"toy", *text})), *text, "one ^");
    }
}

SERIAL_TEST(a_mistyped_component_is_an_error_if_wanted_and_a_warning_if_not)
{
    toy_set_up("low high");
    ASSERT_FAILS(FARO_ERR_PLUGIN, toy_select(SETTING_LIST({"toy", "low,hihg"})), "toy/hihg",
                 test_directory(), "toy/high, toy/low", "Did you mean 'high'?");
    ASSERT_ACCEPTED("toy/high toy/low", {"toy", "^hihg"});
    ASSERT_CONTAINS(toy_warnings(1), "toy/hihg", "Did you mean 'high'?");
    /* The framework is never selected. */
    ASSERT_OK(toy_create(SETTING_LIST({"toy", "lwo"})));
    ASSERT_CONTAINS(toy_warnings(1), "Did you mean 'low'?");
}

SERIAL_TEST(a_named_component_is_never_quietly_replaced)
{
    toy_set_up("low middle high");
    ASSERT_FAILS(FARO_ERR_PLUGIN,
                 toy_select(SETTING_LIST({"toy", "high"}, {"toy_high_declines", "1"})),
                 "toy/high: declines: told to", "toy/low: left out by toy=high");
    ASSERT_ACCEPTED("toy/low", {"toy", "high,low"}, {"toy_high_declines", "1"});
    ASSERT_CONTAINS(toy_warnings(1), "using toy/low in place of toy/high", "told to");
    /* One that would have lost anyway, or that nobody named, was not replaced. */
    ASSERT_ACCEPTED("toy/high", {"toy", "high,low"}, {"toy_low_declines", "1"});
    toy_warnings(0);
    ASSERT_ACCEPTED("toy/middle toy/low", {"toy_high_declines", "1"});
    toy_warnings(0);
}

SERIAL_TEST(with_none_usable_each_candidate_gives_its_own_reason)
{
    toy_set_up("");
    ASSERT_FAILS(FARO_ERR_NOT_FOUND, toy_select(NULL), test_directory(), "has no mca_toy_*.so");
    toy_set_up("low mute no_table");
    ASSERT_FAILS(FARO_ERR_NOT_FOUND,
                 toy_select(SETTING_LIST({"toy_low_declines", "1"}, {"toy_low_label", "why"})),
                 "toy/low: declines: told to (why)", "toy/mute: declines: the accelerator failed",
                 "toy/no_table: cannot load");

    faro_plugin_t *const *plugins;
    size_t count;
    faro_error_set("something else");
    ASSERT_FAILS(FARO_ERR_NOT_FOUND, faro_mca_select(toy_mca(), &toy_framework, &plugins, &count),
                 "told to (why)");
}

SERIAL_TEST(a_lack_of_memory_is_not_taken_for_declining)
{
    toy_set_up("high starved");
    ASSERT_FAILS(FARO_ERR_NO_MEMORY, toy_select(NULL), "toy/starved");
    toy_destroy();
    ck_assert_str_eq(toy_journal(), "open toy/high;query toy/high;close toy/high;");
}

SERIAL_TEST(close_follows_every_successful_open_once)
{
    toy_set_up("high low mute");
    ASSERT_ACCEPTED("toy/low", {"toy_high_declines", "1"});
    faro_plugin_t *const *plugins;
    size_t count;
    ASSERT_OK(faro_mca_select(toy_mca(), &toy_framework, &plugins, &count));
    ASSERT(count == 1 && faro_plugin_state(plugins[0]) == toy_first());
    toy_destroy();
    ck_assert_str_eq(toy_journal(), "open toy/high;query toy/high;close toy/high;"
                                    "open toy/low;query toy/low;close toy/low;");
}

static bool is_loaded(const char *path)
{
    return dlopen(path, RTLD_NOW | RTLD_NOLOAD) != NULL;
}

SERIAL_TEST(only_what_a_selection_may_use_is_loaded_and_it_stays_private_and_mapped)
{
    toy_set_up("high low");
    ASSERT_OK(toy_create(NULL));
    toy_warnings(0);
    ASSERT(!is_loaded("./mca_toy_high.so"));

    ASSERT_ACCEPTED("toy/high", {"toy", "^low"}, {"nonsense", "1"});
    toy_warnings(1);
    toy_destroy();
    ASSERT(is_loaded("./mca_toy_high.so") && !is_loaded("./mca_toy_low.so"));
    ASSERT(dlsym(RTLD_DEFAULT, "faro_mca_toy_high_component") == NULL);
}

SERIAL_TEST(the_first_file_of_a_name_wins)
{
    toy_set_up("high");
    ASSERT(mkdir("other", S_IRWXU) == 0);
    toy_write("other/mca_toy_high.so", "not a library");
    ASSERT_ACCEPTED("toy/high", {"mca_base_component_path", ".:other"});
    toy_warnings(0);
    ASSERT_FAILS(FARO_ERR_NOT_FOUND,
                 toy_select(SETTING_LIST({"mca_base_component_path", "other:."})),
                 "other/mca_toy_high.so");
}

SERIAL_TEST(an_unreadable_folder_does_not_end_the_search)
{
    toy_set_up("high");
    ASSERT_ACCEPTED("toy/high",
                    {"mca_base_component_path", "absent:mca_toy_high.so:USER_DEFAULT:."});
    ASSERT_CONTAINS(toy_warnings(2), "cannot read absent", "No such", "Not a directory");
}

SERIAL_TEST(the_home_folder_is_searched_by_default_and_the_current_folder_never)
{
    toy_set_up("high");
    ASSERT(mkdir(".faro", S_IRWXU) == 0 && mkdir(".faro/components", S_IRWXU) == 0);
    toy_copy(TOY_LIBRARY, ".faro/components/mca_toy_low.so");
    ASSERT(unsetenv("FARO_MCA_mca_base_component_path") == 0);
    ASSERT_ACCEPTED("toy/low", {"toy", ""});
    ASSERT_ACCEPTED("toy/low", {"mca_base_component_path", ":USER_DEFAULT::"});
    ASSERT(setenv("HOME", ".", 1) == 0);
    ASSERT_STATUS(FARO_ERR_NOT_FOUND, toy_select(NULL));
    ASSERT(unsetenv("HOME") == 0);
    ASSERT_STATUS(FARO_ERR_NOT_FOUND, toy_select(NULL));
}

SERIAL_TEST(files_with_other_names_are_left_alone)
{
    toy_set_up("high");
    for (const char *const *file = (const char *const[]){"mca_toy_x.la", "mca_toy_x.so.bak",
                                                         "mca_toy_.so", "mca_toys_x.so", NULL};
         *file != NULL; file++) {
        toy_write(*file, "not a library");
    }
    ASSERT_ACCEPTED("toy/high", {"toy", ""});
    toy_warnings(0);
}

static const char *output_at(const char *verbosity)
{
    toy_capture();
    const faro_status_t status = toy_select(
        SETTING_LIST({"toy", "^low"}, {"toy_high_declines", "1"}, {"toy_base_verbose", verbosity}));
    const char *text = toy_captured();
    ASSERT_OK(status);
    return text;
}

SERIAL_TEST(verbosity_tells_each_step_and_ends_with_the_choice)
{
    toy_set_up("low middle high");
    ck_assert_str_eq(output_at("9"), "");
    const char *text = output_at("10");
    ASSERT_CONTAINS(text, "mca_toy_high.so", "toy/high: declines: told to", "toy/low: left out",
                    "toy/middle: accepts, with priority 20", "selected");
    ck_assert_str_eq(strstr(text, "selected"), "selected toy/middle\n");
    ASSERT(strstr(text, "the count is") == NULL);
    ASSERT_CONTAINS(output_at("20"), "toy/middle: the count is 4");
}

static void select_repeatedly(int index, void *arg)
{
    (void)arg;
    const char count[] = {(char)('1' + index), '\0'};
    for (int round = 0; round < 50; round++) {
        ASSERT_ACCEPTED("toy/high toy/low", {"toy_high_count", count});
        ASSERT(((const toy_config_t *)faro_plugin_config(toy_first()))->count == index + 1);
    }
    toy_destroy();
}

SERIAL_TEST(contexts_on_several_threads_keep_their_own_values)
{
    toy_set_up("low high no_table");
    test_run_threads(4, select_repeatedly, NULL);
}
