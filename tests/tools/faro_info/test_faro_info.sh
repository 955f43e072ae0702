#!/bin/sh
# faro_info as its users run it, and the warnings of a real job.
. "$FARO_TEST_SRCDIR/tests/support/tap.sh"

bin=$FARO_TEST_BUILDDIR/stage/bin

info() {
    run "$bin/faro_info" "$@"
}

add_a_bad_plugin() {
    echo junk >mca_comm_junk.so
    export FARO_MCA_mca_base_component_path="$PWD:SYSTEM_DEFAULT"
}

components_are_listed_with_versions_and_priorities() {
    info --mca comm_self_priority 77
    expect_success
    expect_empty stderr
    expect_in stdout "comm/self: priority 77, version 0." mpe/tag
    expect_not_in stdout memory_limit
    for engine in $FARO_TEST_ENGINES; do
        [ ! -e "$FARO_TEST_BUILDDIR/.libs/faro/mca_comm_$engine.so" ] || expect_in stdout "comm/$engine"
    done
}

an_accelerator_says_why_it_declines_and_is_an_error_by_name() {
    [ -e "$FARO_TEST_BUILDDIR/.libs/faro/mca_accelerator_cuda.so" ] || skip "there is no CUDA toolkit"
    export CUDA_VISIBLE_DEVICES=
    info
    expect_success
    expect_in stdout accelerator/cuda "declines on this host: no "
    info --parsable
    expect_in stdout "mca:accelerator:cuda:declines:no "
    info --mca accelerator cuda
    expect_failure
    expect_in stderr "accelerator/cuda: declines: no "
}

param_selects_by_framework_and_component() {
    info --param comm self
    expect_success
    expect_in stdout comm_self_priority
    expect_not_in stdout comm_base_verbose
    info --param comm self,base --param faro all
    expect_in stdout comm_self_priority comm_base_verbose memory_limit
    expect_not_in stdout mpe_tag_priority
    info --param all all
    expect_in stdout mpe_tag_priority mca_base_component_path memory_limit
}

level_hides_what_is_above_it() {
    info --all --level 4
    expect_in stdout memory_limit comm/self:
    expect_not_in stdout comm_self_priority
    info --all --level 5
    expect_in stdout comm_self_priority
}

each_value_comes_with_its_source() {
    echo "spill_dir = /a:b" >conf
    export FARO_MCA_memory_limit=1.5G
    info --all --parsable --mca mca_base_param_files conf
    expect_success
    expect_in stdout mca:faro:base:param:memory_limit:value:1.5G \
        "memory_limit:source:environment variable FARO_MCA_memory_limit" memory_limit:type:size \
        spill_dir:value:/a:b spill_dir:source:conf:1 mca_base_param_files:source:--mca \
        mca:comm:self:param:comm_self_priority:source:default
}

a_value_cannot_forge_a_parsable_line() {
    info --param faro all --parsable --mca spill_dir "$(printf 'a\\\nmca:forged')"
    expect_in stdout 'spill_dir:value:a\\\x0amca:forged'
    [ "$(grep -cv '^mca:faro:base:param:' stdout)" -eq 0 ]
}

a_plugin_that_cannot_load_is_explained_and_is_an_error_only_if_named() {
    add_a_bad_plugin
    info
    expect_success
    expect_in stdout "comm/junk: cannot load $PWD/mca_comm_junk.so: the loader refuses it"
    for arguments in "--mca comm junk" "--param comm junk"; do
        # shellcheck disable=SC2086
        info $arguments
        expect_failure
        expect_in stderr "the loader refuses it"
    done
}

a_mistyped_name_is_a_warning() {
    info --mca memory_limt 1G
    expect_success
    expect_in stderr memory_limt "'memory_limit'"
}

# a_mistake_is_explained STATUS WORDS ARGUMENT...
a_mistake_is_explained() {
    expected=$1 words=$2
    shift 2
    info "$@"
    [ "$status" -eq "$expected" ]
    expect_in stderr "$words"
}

help_and_version_go_to_standard_output() {
    info --help
    expect_success
    expect_in stdout --parsable Examples:
    info --version
    expect_in stdout "faro_info (Faro) 0."
}

output_that_is_lost_is_a_failure() {
    status=0
    "$bin/faro_info" --all >/dev/full 2>stderr || status=$?
    expect_failure
    expect_in stderr "cannot write"
}

the_parameter_page_is_current() {
    check="$FARO_TEST_SRCDIR/contrib/parameter-docs"
    "$check" --check "$bin/faro_info" "$FARO_TEST_SRCDIR/docs/parameters.md"
    grep -v '^| `checksum`' "$FARO_TEST_SRCDIR/docs/parameters.md" >stale.md
    run "$check" --check "$bin/faro_info" stale.md
    expect_failure
    expect_in stderr checksum "out of date"
}

a_job_warns_once_however_many_ranks_it_has() {
    add_a_bad_plugin
    mv mca_comm_junk.so mca_mpe_junk.so
    run launch -n 3 -e "$1" "$bin/faro_shuffle" -j 3 --mca memory_limt 1G -k country -p 2 -o out \
        "$FARO_TEST_SRCDIR/contrib/sample.csv"
    expect_success
    [ "$(grep -c "unknown parameter 'memory_limt'" stderr)" -eq 1 ]
    [ "$(grep -c "skipping mpe/junk" stderr)" -eq 1 ]
}

# on_ranks PATTERN SETTINGS OPTION...: a shuffle on 3 ranks, of which some have more variables set.
on_ranks() {
    pattern=$1 settings=$2
    shift 2
    run launch -n 3 "$@" sh -c "case \${PMIX_RANK-\$PMI_RANK} in $pattern) export $settings ;; esac"'
        exec "$@"' sh "$bin/faro_shuffle" -k country -p 2 -o out "$FARO_TEST_SRCDIR/contrib/sample.csv"
}

what_is_wrong_only_on_other_ranks_is_warned_of_once() {
    echo junk >mca_mpe_junk.so
    export FARO_MCA_spill_dri=x
    on_ranks '1 | 2' "FARO_MCA_memory_limt=1G FARO_MCA_mca_base_component_path=.:SYSTEM_DEFAULT" -e "$1"
    expect_success
    [ "$(grep -c "rank [12]: warning: unknown parameter 'memory_limt'" stderr)" -eq 1 ]
    [ "$(grep -c "rank [12]: warning: skipping mpe/junk" stderr)" -eq 1 ]
    [ "$(grep -c "unknown parameter 'spill_dri'" stderr)" -eq 1 ]
}

a_rank_that_lost_its_first_choice_to_a_bad_file_names_the_file() {
    needs_engine mpi
    needs_engine ucx
    echo junk >mca_comm_mpi.so
    on_ranks 1 "FARO_MCA_mca_base_component_path=$PWD:SYSTEM_DEFAULT"
    expect_failure
    expect_in stderr comm/ucx "skipped comm/mpi: cannot load $PWD/mca_comm_mpi.so"
}

tap_test components_are_listed_with_versions_and_priorities
tap_test an_accelerator_says_why_it_declines_and_is_an_error_by_name
tap_test param_selects_by_framework_and_component
tap_test level_hides_what_is_above_it
tap_test each_value_comes_with_its_source
tap_test a_value_cannot_forge_a_parsable_line
tap_test a_plugin_that_cannot_load_is_explained_and_is_an_error_only_if_named
tap_test a_mistyped_name_is_a_warning
tap_test a_mistake_is_explained 1 "for memory_limit" --mca memory_limit lots
tap_test a_mistake_is_explained 1 "'1K' for memory_limit (from --mca" --mca memory_limit 1K
tap_test a_mistake_is_explained 1 "for comm_self_priority" --mca comm_self_priority top
tap_test a_mistake_is_explained 1 "Did you mean 'self'?" --mca comm slef
tap_test a_mistake_is_explained 1 "comm self" --param comm slef
tap_test a_mistake_is_explained 1 "no com/all" --param com all
tap_test a_mistake_is_explained 2 "a name and a value" --mca comm
tap_test a_mistake_is_explained 2 "a name and a value" --mca comm=self -a
tap_test a_mistake_is_explained 2 "1 to 9" --level 10
tap_test a_mistake_is_explained 2 --help --nonsense
tap_test a_mistake_is_explained 2 "unexpected argument 'comm'" comm
tap_test help_and_version_go_to_standard_output
tap_test output_that_is_lost_is_a_failure
tap_test the_parameter_page_is_current
for engine in $FARO_TEST_ENGINES; do
    tap_test a_job_warns_once_however_many_ranks_it_has "$engine"
    [ "$engine" = self ] || tap_test what_is_wrong_only_on_other_ranks_is_warned_of_once "$engine"
done
tap_test a_rank_that_lost_its_first_choice_to_a_bad_file_names_the_file
tap_done
