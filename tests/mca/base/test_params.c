/* Where values come from, and what is said of bad values and unknown names. */
#include "tests/mca/base/fixture.h"

#include <stdlib.h>
#include <sys/stat.h>

static int64_t width(const faro_setting_t *settings)
{
    ASSERT_OK(toy_create(settings));
    return *(const int64_t *)faro_mca_config(toy_mca(), &toy_framework);
}

SERIAL_TEST(each_source_outranks_those_below_it)
{
    toy_set_up("");
    ASSERT(width(NULL) == 7);
    ASSERT(mkdir(".faro", S_IRWXU) == 0);
    toy_write(".faro/mca-params.conf", "toy_base_width = 1\n");
    ASSERT(width(NULL) == 1);
    ASSERT(setenv("PMIX_MCA_faro_toy_base_width", "2", 1) == 0);
    ASSERT(width(NULL) == 2);
    ASSERT(setenv("OMPI_MCA_faro_toy_base_width", "3", 1) == 0);
    ASSERT(width(NULL) == 3);
    ASSERT(setenv("FARO_MCA_toy_base_width", "4", 1) == 0);
    ASSERT(width(NULL) == 4);
    ASSERT(width(SETTING_LIST({"toy_base_width", "5"}, {"toy_base_width", "6"})) == 6);
}

SERIAL_TEST(the_first_file_and_its_last_line_win)
{
    toy_set_up("");
    toy_write("a", "toy_base_width = 1\ntoy_base_width = 2\n");
    toy_write("b", "toy_base_width = 3\n");
    ASSERT(width(SETTING_LIST({"mca_base_param_files", "a:b"})) == 2);
    ASSERT(width(SETTING_LIST({"mca_base_param_files", ":~/b::a"})) == 3);
    ASSERT(width(SETTING_LIST({"mca_base_param_files", ""})) == 7);
}

static faro_status_t read_file(const char *path)
{
    return toy_create(SETTING_LIST({"mca_base_param_files", path}));
}

SERIAL_TEST(a_bad_file_is_an_error_that_gives_the_place)
{
    toy_set_up("");
    ASSERT_FAILS(FARO_ERR_SYSTEM, read_file("absent"), "absent", "mca_base_param_files", "No such");
    ASSERT_FAILS(FARO_ERR_SYSTEM, read_file("."), "Is a directory");
    ASSERT_FAILS(FARO_ERR_LIMIT, read_file("/dev/zero"), "/dev/zero", "1 MiB");
    toy_write("conf", "\n# fine\nnonsense\n");
    ASSERT_FAILS(FARO_ERR_INVALID, read_file("conf"), "conf:3: expected NAME = VALUE");
    toy_write("conf", "mca_base_param_files = other\n");
    ASSERT_FAILS(FARO_ERR_INVALID, read_file("conf"), "conf:1", "cannot be set in a file");
    toy_write("conf", "\ntoy_base_width = wide\n");
    ASSERT_FAILS(FARO_ERR_INVALID, read_file("conf"), "'wide' for toy_base_width (from conf:2)");
}

SERIAL_TEST(malformed_options_are_refused)
{
    static const faro_framework_t *const none[] = {NULL};
    faro_services_t services = {.rank = -1};
    faro_mca_t *mca;
    faro_options_t options = {0};
    ASSERT_FAILS(FARO_ERR_INVALID, faro_mca_create(&services, &options, none, &mca),
                 "FARO_OPTIONS_INIT");
    options = (faro_options_t){.struct_size = sizeof options, .num_settings = 1};
    ASSERT_FAILS(FARO_ERR_INVALID, faro_mca_create(&services, &options, none, &mca), "setting 0");
    options.settings = &(faro_setting_t){"toy", NULL};
    ASSERT_FAILS(FARO_ERR_INVALID, faro_mca_create(&services, &options, none, &mca), "no value");
}

SERIAL_TEST(a_component_gets_its_values_in_their_types)
{
    toy_set_up("high");
    ASSERT_OK(toy_select(NULL));
    const toy_config_t *config = faro_plugin_config(toy_first());
    ASSERT(config->count == 4 && config->bytes == 1024 && config->colour == 0);
    ck_assert_str_eq(config->label, "none");

    ASSERT_OK(toy_select(SETTING_LIST({"toy_high_count", "8"}, {"toy_high_bytes", "1.5M"},
                                      {"toy_high_colour", "Green"}, {"toy_high_label", "%s é"})));
    config = faro_plugin_config(toy_first());
    ASSERT(config->count == 8 && config->bytes == 1572864 && config->colour == 1);
    ck_assert_str_eq(config->label, "%s é");
    toy_warnings(0);
}

SERIAL_TEST(a_bad_value_names_the_parameter_the_source_and_what_is_allowed)
{
    toy_set_up("high low");
    ASSERT_FAILS(FARO_ERR_INVALID, toy_select(SETTING_LIST({"toy_low_colour", "blue"})),
                 "'blue' for toy_low_colour", "options", "one of red, green");
    ASSERT(setenv("OMPI_MCA_faro_toy_high_count", "9", 1) == 0);
    ASSERT_FAILS(FARO_ERR_INVALID, toy_select(NULL), "'9' for toy_high_count",
                 "environment variable OMPI_MCA_faro_toy_high_count", "an integer from 1 to 8");
    ck_assert_str_eq(toy_journal(), "");
}

SERIAL_TEST(an_unknown_name_gets_one_warning_with_the_nearest_known)
{
    toy_set_up("high");
    ASSERT(setenv("FARO_MCA_toy_high_cuont", "1", 1) == 0);
    ASSERT(setenv("PMIX_MCA_faro_toy_high_cuont", "1", 1) == 0);
    ASSERT_OK(toy_select(NULL));
    ASSERT_CONTAINS(toy_warnings(1), "warning", "'toy_high_cuont'", "FARO_MCA_toy_high_cuont",
                    "'toy_high_count'");
}

SERIAL_TEST(the_cores_names_are_known_once_registered)
{
    toy_set_up("");
    ASSERT_OK(toy_create(SETTING_LIST({"limit", "3"}, {"LIMIT", "4"})));
    int64_t limit = 0;
    ASSERT_OK(faro_mca_register(toy_mca(), (const faro_param_t[]){{.name = "limit"}, {0}}, &limit));
    ASSERT(limit == 3);
    ASSERT_CONTAINS(toy_warnings(1), "'LIMIT'", "nearest known name is 'limit'");
}

SERIAL_TEST(names_of_a_component_that_was_left_out_are_judged_without_opening_it)
{
    toy_set_up("high low");
    ASSERT_OK(toy_select(SETTING_LIST({"toy", "high"}, {"toy_low_count", "2"})));
    toy_warnings(0);
    ck_assert_str_eq(toy_journal(), "open toy/high;query toy/high;");

    ASSERT_OK(toy_create(SETTING_LIST({"toy_low_byts", "2"})));
    ASSERT_CONTAINS(toy_warnings(1), "'toy_low_bytes'");
    ASSERT_OK(toy_create(SETTING_LIST({"toy_lwo_bytes", "2"})));
    ASSERT_CONTAINS(toy_warnings(1), "'toy_low_bytes'");
    ASSERT_OK(toy_create(SETTING_LIST({"toy_low_count", "0"}, {"toy_low_label", "x"})));
    ASSERT_CONTAINS(toy_warnings(1), "bad value '0' for toy_low_count");
    ck_assert_str_eq(toy_journal(), "");
}

SERIAL_TEST(names_of_a_component_that_cannot_load_are_not_called_unknown)
{
    toy_set_up("high no_table");
    ASSERT_OK(toy_select(SETTING_LIST({"toy", "^no_table"}, {"toy_no_table_count", "2"})));
    toy_warnings(0);
}
