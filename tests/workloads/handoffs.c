// Threads whose waits have known kinds and known wakers.
//
//   handoffs             asks its own copy, the service `ledger`, in each way for 3 s
//   handoffs deadlock    two threads deadlock, and six pile up behind them
//   handoffs pollers N   N named threads each wake every 1 to 3 s, beside one that stalls now and then
//
// The last two print `paused`, and end with their input.

#include <arpa/inet.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

// The empty statement keeps a last call from becoming a jump.
#define KEPT __attribute__((noipa))
#define NO_TAIL_CALL __asm__ volatile("")

enum { MILLISECOND = 1000, TURN = 40 * MILLISECOND, TCP = 100, UNIX = 101, PIPE = 102 };

static pthread_mutex_t stock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static int over_tcp;
static int over_unix;
static int from_pipe;

typedef void Work(void);

static void *repeat(void *work) {
    for (;;) {
        ((Work *)work)();
    }
    return NULL;
}

static void start(void *(*run)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 18);
    REQUIRE(pthread_create(&thread, &attributes, run, argument) == 0);
}

static void start_repeating(Work *work) { start(repeat, (void *)work); }

static void answer(int listener) {
    int client = accept(listener, NULL, NULL);
    for (char byte = 0; recv(client, &byte, 1, 0) == 1;) {
        usleep(TURN);
        REQUIRE(send(client, &byte, 1, 0) == 1);
    }
    _exit(0);
}

KEPT static void answer_tcp(void) { answer(TCP); }

KEPT static void answer_unix(void) { answer(UNIX); }

KEPT static void fill_pipe(void) {
    usleep(TURN);
    REQUIRE(write(PIPE, "", 1) == 1);
}

KEPT static void think(void) { REQUIRE(usleep(TURN / 2) == 0); }

// It polls first, as a client with a timeout does.
KEPT static void ask_tcp(void) {
    char byte = 0;
    struct pollfd peer = {over_tcp, POLLIN, 0};
    think();
    REQUIRE(send(over_tcp, &byte, 1, 0) == 1 && poll(&peer, 1, 9999) == 1);
    REQUIRE(recv(over_tcp, &byte, 1, 0) == 1);
}

KEPT static void ask_unix(void) {
    char byte = 0;
    think();
    REQUIRE(send(over_unix, &byte, 1, 0) == 1 && recv(over_unix, &byte, 1, 0) == 1);
}

KEPT static void read_pipe(void) {
    char byte = 0;
    REQUIRE(read(from_pipe, &byte, 1) == 1);
}

KEPT static void count_slowly(void) { REQUIRE(usleep(2 * TURN) == 0); }

KEPT static void hold_stock(void) {
    pthread_mutex_lock(&stock);
    count_slowly();
    pthread_mutex_unlock(&stock);
    think();
}

KEPT static void need_stock(void) {
    think();
    pthread_mutex_lock(&stock);
    REQUIRE(pthread_mutex_unlock(&stock) == 0);
}

KEPT static void run_child(void) {
    pid_t child = fork();
    if (child == 0) {
        usleep(5 * TURN);
        _exit(0);
    }
    REQUIRE(waitpid(child, NULL, 0) == child);
}

// Each timer's interrupt finds this running, and must not be taken for it.
KEPT static void spin(void) { NO_TAIL_CALL; }

// Returns a connection to a listener, which it leaves at that descriptor.
static int connect_to(int descriptor, struct sockaddr *address, socklen_t length) {
    int listener = socket(address->sa_family, SOCK_STREAM, 0);
    int connection = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    REQUIRE(bind(listener, address, length) == 0 && listen(listener, 8) == 0);
    length = sizeof(struct sockaddr_un);
    REQUIRE(getsockname(listener, address, &length) == 0);
    REQUIRE(connect(connection, address, length) == 0 && dup2(listener, descriptor) >= 0);
    return connection;
}

static void ask(char *program) {
    union {
        struct sockaddr any;
        struct sockaddr_in ip;
        struct sockaddr_un local;
    } address = {.ip = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}}};
    over_tcp = connect_to(TCP, &address.any, sizeof address.ip);
    address.any.sa_family = AF_UNIX;
    over_unix = connect_to(UNIX, &address.any, sizeof(sa_family_t));
    int ends[2];
    REQUIRE(pipe(ends) == 0 && dup2(ends[1], PIPE) >= 0);
    from_pipe = ends[0];
    if (fork() == 0) {
        execve(program, (char *[]){program, "serve", NULL},
               (char *[]){"OTEL_SERVICE_NAME=ledger", NULL});
    }
    usleep(500 * MILLISECOND);
    Work *all[] = {ask_tcp, ask_unix, read_pipe, hold_stock, need_stock, run_child, spin};
    for (size_t index = 0; index < sizeof all / sizeof *all; index++) {
        start_repeating(all[index]);
    }
    sleep(3);
}

static void take_both(pthread_mutex_t *first, pthread_mutex_t *second) {
    pthread_mutex_lock(first);
    usleep(5 * TURN);
    pthread_mutex_lock(second);
}

KEPT static void buy(void) {
    take_both(&stock, &ledger);
    NO_TAIL_CALL;
}

KEPT static void refund(void) {
    take_both(&ledger, &stock);
    NO_TAIL_CALL;
}

KEPT static void *poll_for_ever(void *number) {
    char name[16];
    snprintf(name, sizeof name, "poller%hu", (unsigned short)(size_t)number);
    prctl(PR_SET_NAME, name);
    for (unsigned seed = (size_t)number;;) {
        usleep((1000 + rand_r(&seed) % 2000) * MILLISECOND);
    }
    return NULL;
}

KEPT static void stall(void) {
    REQUIRE(usleep(300 * MILLISECOND) == 0);
    puts("stalled");
}

KEPT static void tick_and_stall(void) {
    for (int tick = 0; tick < 12; tick++) {
        usleep(100 * MILLISECOND);
    }
    stall();
    NO_TAIL_CALL;
}

int main(int count, char **words) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (count == 1) {
        ask(words[0]);
        _exit(0);
    }
    if (strcmp(words[1], "serve") == 0) {
        start_repeating(answer_tcp);
        start_repeating(answer_unix);
        usleep(500 * MILLISECOND);
        repeat((void *)fill_pipe);
    } else if (strcmp(words[1], "deadlock") == 0) {
        start_repeating(buy);
        start_repeating(refund);
        for (int victim = 0; victim < 6; victim++) {
            usleep(2 * TURN);
            start_repeating(need_stock);
        }
        usleep(2 * TURN);
    } else {
        for (size_t number = strtoul(words[2], NULL, 10); number > 0; number--) {
            start(poll_for_ever, (void *)number); // NOLINT(performance-no-int-to-ptr)
        }
        start_repeating(tick_and_stall);
    }
    puts("paused");
    getchar();
    _exit(0);
}
