/* What the harness's own files share. */
#ifndef FARO_TESTS_RUNNER_H
#define FARO_TESTS_RUNNER_H

/* The calling thread's rank, for failure messages: -1 if it is not known. */
int test_thread_rank(void);
void test_set_thread_rank(int rank);

/* Has `function` called after the last test. */
void test_at_end(void (*function)(void));

#endif
