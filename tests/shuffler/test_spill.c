/* Spill files: who can see them, when they go, and what happens when the disk lets us down. */
#include "tests/shuffler/workload.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const workload_t forty_mib = {.id = 1,
                                     .partitions = 1,
                                     .messages = 4096,
                                     .max_metadata = 8,
                                     .max_payload = 10 * FARO_KIB,
                                     .shape = workload_full_size};

static void run_spilling_to(const char *folder, test_rank_fn body, void *arg)
{
    test_run_ranks(SETTING_LIST({"memory_limit", "4M"}, {"spill_dir", folder}), body, arg);
}

/* How many files this process has open in the test's folder, and the descriptor of the last. */
static int find_spill_files(int *fd)
{
    char *folder = realpath(test_directory(), NULL);
    DIR *descriptors = opendir("/proc/self/fd");
    ASSERT(folder != NULL && descriptors != NULL);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(descriptors)) != NULL;) {
        char target[PATH_MAX] = "";
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0 &&
            strncmp(target, folder, strlen(folder)) == 0) {
            *fd = (int)strtol(entry->d_name, NULL, 10);
            count++;
        }
    }
    closedir(descriptors);
    free(folder);
    return count;
}

static int the_spill_file(struct stat *info)
{
    int fd = -1;
    ck_assert_int_eq(find_spill_files(&fd), 1);
    ASSERT(fstat(fd, info) == 0);
    return fd;
}

/* Space is given back by whoever turns the loop, which may be the progress thread. */
static void await_no_spill_file(faro_context_t *ctx)
{
    while (find_spill_files(&(int){0}) > 0) {
        faro_progress(ctx);
        test_sleep_ms(1);
    }
}

static void expect_empty_folder(void)
{
    ASSERT_MSG(rmdir(test_directory()) == 0, "%s: %s", test_directory(), strerror(errno));
    ASSERT(mkdir(test_directory(), 0700) == 0);
}

static void inspect_spill_file(faro_context_t *ctx, void *arg)
{
    (void)arg;
    umask(0);
    faro_shuffler_t *shuffler = workload_shuffled(ctx, &forty_mib);
    struct stat full;
    const int fd = the_spill_file(&full);
    ck_assert_int_ge(full.st_size, 36 * (off_t)FARO_MIB);
    ck_assert_uint_eq(full.st_mode & (S_IRWXG | S_IRWXO), 0);
    ck_assert_uint_eq(full.st_nlink, 0);
    ASSERT(fcntl(fd, F_GETFD) & FD_CLOEXEC);

    ASSERT_OK(workload_verify(ctx, &forty_mib, shuffler));
    await_no_spill_file(ctx);
    ASSERT_OK(faro_shuffler_destroy(shuffler));

    ASSERT_OK(faro_shuffler_destroy(workload_shuffled(ctx, &forty_mib)));
    await_no_spill_file(ctx);
}

SERIAL_TEST(a_spill_file_is_private_nameless_and_gone_once_read_or_destroyed)
{
    run_spilling_to(test_directory(), inspect_spill_file, NULL);
    expect_empty_folder();
}

static void read_most(faro_context_t *ctx, void *arg)
{
    (void)arg;
    faro_shuffler_t *shuffler = workload_shuffled(ctx, &forty_mib);
    struct stat before;
    const int fd = the_spill_file(&before);
    if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, before.st_size, 1) != 0) {
        SKIP("this file system cannot punch holes");
    }
    faro_reader_t *reader;
    ASSERT_OK(faro_shuffler_extract(shuffler, 0, &reader));
    for (uint32_t i = 0; i < forty_mib.messages * 3 / 4; i++) {
        faro_message_t message;
        ASSERT_OK(faro_reader_next(reader, &message));
    }
    for (struct stat after = before; after.st_blocks * 512 > before.st_size / 2; test_sleep_ms(1)) {
        faro_progress(ctx);
        the_spill_file(&after);
    }
    faro_reader_close(reader);
    await_no_spill_file(ctx);
}

SERIAL_TEST(reading_frees_spill_space_as_it_goes)
{
    run_spilling_to(test_directory(), read_most, NULL);
}

static void spill_and_die(faro_context_t *ctx, void *arg)
{
    (void)arg;
    workload_shuffled(ctx, &forty_mib);
    the_spill_file(&(struct stat){0});
    raise(SIGKILL);
}

SERIAL_TEST(a_killed_process_leaves_no_spill_file)
{
    const pid_t child = fork();
    ASSERT(child >= 0);
    if (child == 0) {
        run_spilling_to(test_directory(), spill_and_die, NULL);
        _exit(0);
    }
    int status;
    ASSERT(waitpid(child, &status, 0) == child);
    ASSERT(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    expect_empty_folder();
}

static void damage_spill_file(faro_context_t *ctx, void *arg)
{
    (void)arg;
    workload_t workload = forty_mib;
    workload.messages = 800;
    workload.partitions = 3;
    test_random_t random = test_random(0);
    for (int round = 0; round < 12; round++) {
        faro_shuffler_t *shuffler = workload_shuffled(ctx, &workload);
        struct stat info;
        const int fd = the_spill_file(&info);
        const off_t offset =
            round < 2 ? 0 : (off_t)test_random_below(&random, (size_t)info.st_size);
        test_note("in round %d, at byte %jd", round, (intmax_t)offset);
        if (round % 2 == 0) {
            unsigned char byte;
            ASSERT(pread(fd, &byte, 1, offset) == 1);
            byte ^= 0x10;
            ASSERT(pwrite(fd, &byte, 1, offset) == 1);
        } else {
            ASSERT(ftruncate(fd, offset) == 0);
        }
        /* Whatever is read before the error is held to the model. */
        ASSERT_FAILS(FARO_ERR_CORRUPT, workload_verify(ctx, &workload, shuffler), "spill file",
                     test_directory());
        ASSERT_OK(faro_shuffler_destroy(shuffler));
        await_no_spill_file(ctx);
    }
}

SERIAL_TEST(a_damaged_spill_file_is_an_error_and_never_wrong_data)
{
    run_spilling_to(test_directory(), damage_spill_file, NULL);
}

RANK_TEST_AS(spilling_on_request_frees_about_that_much, .ranks = "1")
{
    faro_buffer_manager_t *manager = faro_buffer_manager(ctx);
    faro_shuffler_t *shuffler = workload_shuffled(ctx, &forty_mib);
    const size_t full = faro_memory_used(manager, FARO_MEMORY_HOST);
    size_t spilled;
    ASSERT_OK(faro_shuffler_spill(shuffler, 0, &spilled));
    ck_assert_uint_eq(spilled, 0);

    ASSERT_OK(faro_shuffler_spill(shuffler, 10 * FARO_MIB, &spilled));
    ck_assert_uint_ge(spilled, 10 * FARO_MIB);
    ck_assert_uint_le(spilled, 12 * FARO_MIB);
    ck_assert_uint_le(faro_memory_used(manager, FARO_MEMORY_HOST), full - spilled);

    ASSERT_OK(faro_shuffler_spill(shuffler, SIZE_MAX, NULL));
    ck_assert_uint_le(faro_memory_used(manager, FARO_MEMORY_HOST), FARO_MIB);
    ASSERT_OK(faro_shuffler_spill(shuffler, SIZE_MAX, &spilled));
    ck_assert_uint_eq(spilled, 0);
    ASSERT_OK(workload_verify(ctx, &forty_mib, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

RANK_TEST_AS(a_flush_lets_the_outbox_spill_and_it_is_sent_from_disk, .ranks = "2")
{
    const workload_t workload = workload_small(1);
    faro_shuffler_t *shuffler = NULL;
    if (faro_rank(ctx) == 0) {
        shuffler = workload_create(ctx, &workload);
        faro_writer_t *writer;
        ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));
        ASSERT_OK(workload_insert(ctx, &workload, shuffler));
        ASSERT_OK(faro_writer_flush(writer));
        size_t spilled;
        ASSERT_OK(faro_shuffler_spill(shuffler, SIZE_MAX, &spilled));
        ck_assert_uint_ge(spilled, workload.messages * workload.max_payload / 3);
    }
    ASSERT_OK(faro_barrier(ctx));
    if (shuffler == NULL) {
        shuffler = workload_create(ctx, &workload);
        ASSERT_OK(workload_insert(ctx, &workload, shuffler));
    }
    ASSERT_OK(workload_finish(shuffler));
    ASSERT_OK(workload_verify(ctx, &workload, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

RANK_TEST_WITH(order_holds_through_spilling, {"memory_limit", "1M"})
{
    const workload_t workload = {
        .partitions = 37, .messages = 1000, .max_metadata = 50, .max_payload = 3000, .writers = 2};
    ASSERT_OK(workload_run(ctx, &workload));
}

typedef struct bad_disk {
    const char *folder;
    int error;
} bad_disk_t;

static bool from_rank_1_to_itself(const workload_t *workload, plan_t *plan)
{
    plan->partition = 1;
    return workload_full_size(workload, plan) && plan->source == 1;
}

/* Only rank 1 has anything to spill. */
static void overflow_rank_1(faro_context_t *ctx, void *arg)
{
    const bad_disk_t *disk = arg;
    workload_t workload = forty_mib;
    workload.partitions = 3;
    workload.shape = from_rank_1_to_itself;
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    if (faro_rank(ctx) == 1) {
        ASSERT_FAILS(FARO_ERR_SYSTEM, workload_insert(ctx, &workload, shuffler),
                     strerror(disk->error));
    }
    /* Each rank's folder has a name of its own, which starts alike. */
    ASSERT_FAILS(FARO_ERR_SYSTEM, faro_shuffler_wait(shuffler, FARO_FOREVER), "rank 1",
                 faro_rank(ctx) == 1 ? disk->folder : "/faro-test-", strerror(disk->error));
    ASSERT_OK(faro_shuffler_destroy(shuffler));

    const workload_t next = workload_small(1);
    ASSERT_OK(workload_run(ctx, &next));
}

/* Every rank has the bad folder, and none needs to spill to hear of it. */
static void shuffle_a_little(faro_context_t *ctx, void *arg)
{
    const bad_disk_t *disk = arg;
    const workload_t workload = workload_small(0);
    ASSERT_FAILS(FARO_ERR_SYSTEM, workload_run(ctx, &workload), "failed on rank ", "spill_dir",
                 strrchr(disk->folder, '/'), strerror(disk->error));
}

JOB_TEST_AS(a_spill_dir_that_is_no_folder_fails_every_rank_with_path_and_reason, .ranks = "3")
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/100%%s", test_directory());
    run_spilling_to(path, shuffle_a_little, &(bad_disk_t){path, ENOENT});

    ASSERT(mknod(path, S_IFREG | 0600, 0) == 0);
    run_spilling_to(path, shuffle_a_little, &(bad_disk_t){path, ENOTDIR});
}

static void overflow_file_size_limit(faro_context_t *ctx, void *disk)
{
    struct rlimit old;
    ASSERT(getrlimit(RLIMIT_FSIZE, &old) == 0);
    if (faro_rank(ctx) == 1) {
        ASSERT(setrlimit(RLIMIT_FSIZE, &(struct rlimit){10 * FARO_MIB, old.rlim_max}) == 0);
    }
    overflow_rank_1(ctx, disk);
    if (faro_rank(ctx) == 1) {
        ASSERT(setrlimit(RLIMIT_FSIZE, &old) == 0);
    }
}

JOB_TEST_AS(a_file_size_limit_fails_every_rank_and_raises_no_signal, .ranks = "3")
{
    run_spilling_to(test_directory(), overflow_file_size_limit,
                    &(bad_disk_t){test_directory(), EFBIG});
}

/* The mount is private to the test's process, which has no other thread yet. */
JOB_TEST_AS(a_full_disk_fails_every_rank_with_path_and_reason, .engines = "self", .ranks = "3")
{
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tmpfs", test_directory(), "tmpfs", 0, "size=5m") != 0) {
        SKIP("cannot mount a small file system: %s", strerror(errno));
    }
    run_spilling_to(test_directory(), overflow_rank_1, &(bad_disk_t){test_directory(), ENOSPC});
    ASSERT(umount(test_directory()) == 0);
}

static void spill_by_default(faro_context_t *ctx, void *arg)
{
    (void)arg;
    faro_shuffler_t *shuffler = workload_shuffled(ctx, &forty_mib);
    ck_assert_int_eq(find_spill_files(&(int){0}), 0);
    ASSERT_OK(workload_verify(ctx, &forty_mib, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

SERIAL_TEST(the_default_spill_dir_never_lies_in_memory)
{
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tmpfs", test_directory(), "tmpfs", 0, "size=64m") != 0) {
        SKIP("cannot mount a file system: %s", strerror(errno));
    }
    ASSERT(setenv("TMPDIR", test_directory(), 1) == 0);
    run_spilling_to("", spill_by_default, NULL);
    ASSERT(umount(test_directory()) == 0);
}
