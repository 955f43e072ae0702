/* What the example transport promises beyond faro_conform's reach. See test_socket.sh. */

/* Wiring up is over before a program runs, so its test calls the example's own functions. */
#include "contrib/examples/comm_socket/comm_socket.c" /* NOLINT(bugprone-suspicious-include) */

#include "tests/support/harness.h"

#include <sys/wait.h>

enum { MAX_FD = 1024, NOBODY = 65534 };

static bool is_packet_socket(int fd)
{
    int type;
    socklen_t size = sizeof type;
    return getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_SEQPACKET;
}

static int count_packet_sockets(void)
{
    int count = 0;
    for (int fd = 0; fd < MAX_FD; fd++) {
        count += is_packet_socket(fd);
    }
    return count;
}

RANK_TEST_AS(only_connections_stay_open_and_finalize_closes_them, .ranks = "3", .finalizes = true,
             .alone = true)
{
    ck_assert_int_eq(count_packet_sockets(), faro_size(ctx) - 1);
    ASSERT_OK(faro_finalize(ctx));
    ck_assert_int_eq(count_packet_sockets(), 0);
}

static void count_loss(comm_engine_t *engine, int peer, const char *reason, void *arg)
{
    ck_assert_int_eq(peer, 1 - engine->rank(engine));
    ASSERT_CONTAINS(reason, "socket");
    ++*(int *)arg;
}

RANK_TEST_AS(a_broken_connection_is_a_lost_peer, .ranks = "2", .finalizes = true, .alone = true)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    int losses = 0;

    ASSERT_OK(engine->watch_peers(engine, count_loss, &losses));
    for (int fd = 0; fd < MAX_FD && faro_rank(ctx) == 1; fd++) {
        if (is_packet_socket(fd)) {
            ck_assert_int_eq(shutdown(fd, SHUT_RDWR), 0);
        }
    }
    ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_barrier(ctx));
    ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(ctx));
    ck_assert_int_eq(losses, 1);
}

/* A child process of `user` dials the listener, and says that it is rank 1. */
static void dial_as(uid_t user, int listener)
{
    const int rank = 1;
    struct sockaddr_un address;
    socklen_t size = sizeof address;
    int status;

    ck_assert_int_eq(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    pid_t child = fork();
    ASSERT(child >= 0);
    if (child == 0) {
        int fd = setuid(user) == 0 ? socket(AF_UNIX, SOCK_SEQPACKET, 0) : -1;
        _exit(fd < 0 || connect(fd, (struct sockaddr *)&address, size) != 0 ||
              send(fd, &rank, sizeof rank, 0) != sizeof rank);
    }
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

SERIAL_TEST(another_user_is_hung_up_on)
{
    if (geteuid() != 0) {
        SKIP("only root can act as another user");
    }
    /* An address with no name is given a fresh abstract one. */
    const sa_family_t family = AF_UNIX;
    int listener = socket(AF_UNIX, SOCKET_TYPE, 0);
    ck_assert_int_eq(bind(listener, (const struct sockaddr *)&family, sizeof family), 0);
    ck_assert_int_eq(listen(listener, SOMAXCONN), 0);
    module_t *self = calloc(1, sizeof *self + 2 * sizeof *self->sockets);
    ASSERT(self != NULL);
    self->size = 2;
    self->sockets[1] = -1;

    dial_as(NOBODY, listener);
    ASSERT_FAILS(FARO_ERR_SYSTEM, answer_higher_ranks(self, listener), "lacks 1");
    ck_assert_int_eq(count_packet_sockets(), 1);

    dial_as(NOBODY, listener);
    dial_as(0, listener);
    ASSERT_OK(answer_higher_ranks(self, listener));
    ASSERT(is_same_user(self->sockets[1]));

    close(self->sockets[1]);
    close(listener);
    free(self);
}
