/* Recognising a launcher by the variables that it really sets. */
#include "mca/bootstrap/base/base.h"
#include "tests/support/harness.h"

#include <faro/bootstrap.h>

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define USE_ENVIRONMENT(...) use_environment(SETTING_LIST(__VA_ARGS__))

static void use_environment(const faro_setting_t *variables)
{
    ASSERT(clearenv() == 0);
    for (; variables->name != NULL; variables++) {
        ASSERT(setenv(variables->name, variables->value, 1) == 0);
    }
}

static void expect_launcher(const char *name, int rank, int size, int local_size)
{
    faro_launcher_t launcher;
    ASSERT(faro_launcher_detect(NULL));
    ASSERT(faro_launcher_detect(&launcher));
    ck_assert_str_eq(launcher.name, name);
    ck_assert_int_eq(launcher.rank, rank);
    ck_assert_int_eq(launcher.size, size);
    ck_assert_int_eq(launcher.local_size, local_size);
}

static bool is_rank_in_child(void)
{
    const pid_t child = fork();
    if (child == 0) {
        _exit(faro_launcher_detect(NULL));
    }
    int status;
    ASSERT(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status) != 0;
}

SERIAL_TEST(both_generations_of_mpirun_give_rank_and_sizes)
{
    USE_ENVIRONMENT({"OMPI_COMM_WORLD_SIZE", "6"}, {"OMPI_COMM_WORLD_RANK", "4"},
                    {"OMPI_COMM_WORLD_LOCAL_SIZE", "3"}, {"PMIX_RANK", "4"});
    expect_launcher("mpirun", 4, 6, 3);
    ASSERT(setenv("PRTE_LAUNCHED", "1", 1) == 0);
    expect_launcher("mpirun", 4, 6, 3);
}

SERIAL_TEST(prterun_gives_only_the_rank)
{
    USE_ENVIRONMENT({"PRTE_LAUNCHED", "1"}, {"PMIX_RANK", "2"});
    expect_launcher("prterun", 2, -1, -1);
}

SERIAL_TEST(hydra_outranks_the_slurm_step_that_carries_it)
{
    USE_ENVIRONMENT({"MPI_LOCALNRANKS", "2"}, {"PMI_RANK", "5"}, {"PMI_SIZE", "8"},
                    {"SLURM_STEP_ID", "0"}, {"SLURM_PROCID", "2"}, {"SLURM_STEP_NUM_TASKS", "4"});
    expect_launcher("hydra", 5, 8, 2);
}

SERIAL_TEST(srun_is_a_launcher_with_or_without_pmix)
{
    USE_ENVIRONMENT({"SLURM_STEP_ID", "0"}, {"SLURM_PROCID", "2"}, {"SLURM_STEP_NUM_TASKS", "4"});
    expect_launcher("srun", 2, 4, -1);
    ASSERT(setenv("PMIX_RANK", "2", 1) == 0);
    expect_launcher("srun", 2, 4, -1);
}

SERIAL_TEST(a_batch_script_or_an_allocations_shell_is_no_launcher)
{
    USE_ENVIRONMENT({"SLURM_JOB_ID", "77"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "16"});
    ASSERT(!faro_launcher_detect(NULL));
    ASSERT(setenv("SLURM_STEP_ID", "4294967290", 1) == 0);
    ASSERT(!faro_launcher_detect(NULL));
}

SERIAL_TEST(what_a_lone_mpi_init_leaves_behind_is_no_launcher)
{
    USE_ENVIRONMENT({"OMPI_MCA_ess", "singleton"}, {"PMIX_RANK", "0"});
    ASSERT(!faro_launcher_detect(NULL));
}

SERIAL_TEST(a_variable_that_holds_no_count_is_ignored)
{
    static const char *const values[] = {"", "x", "-1", "3x", "99999999999999999999"};
    for (size_t i = 0; i < sizeof values / sizeof values[0]; i++) {
        USE_ENVIRONMENT({"PMIX_RANK", values[i]});
        ASSERT_MSG(!faro_launcher_detect(NULL), "'%s' was taken for a rank", values[i]);
    }
}

SERIAL_TEST(a_step_of_one_task_is_a_launcher_only_with_pmix)
{
    USE_ENVIRONMENT({"SLURM_STEP_ID", "0"}, {"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "1"},
                    {"PMI_RANK", "0"}, {"PMI_SIZE", "1"});
    ASSERT(!faro_launcher_detect(NULL) && faro_launcher_is_overruled());
    ASSERT(setenv("PMIX_RANK", "0", 1) == 0);
    expect_launcher("srun", 0, 1, -1);
}

SERIAL_TEST(a_forked_child_is_the_rank_only_until_its_parent_has_taken_it)
{
    USE_ENVIRONMENT({"PRTE_LAUNCHED", "1"}, {"PMIX_NAMESPACE", "outer"}, {"PMIX_RANK", "2"});
    ASSERT(is_rank_in_child());
    ASSERT_OK(faro_launcher_take_rank());
    ASSERT(!is_rank_in_child());
    expect_launcher("prterun", 2, -1, -1);

    /* As in a job that the rank launches. */
    ASSERT(setenv("PMIX_NAMESPACE", "inner", 1) == 0);
    ASSERT(is_rank_in_child());
}
