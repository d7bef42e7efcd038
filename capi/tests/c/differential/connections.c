/* Making connections, and keeping track of descriptors. */
#include "scenario.h"
#include <sys/ioctl.h>
#include <sys/syscall.h>

static struct address address;
static int domain, listener;

static void *dial(void *unused) {
    int client = socket(domain, SOCK_STREAM, 0);
    pause_briefly();
    CHECK(connect(client, RAW(address), address.length) == 0);
    close(client);
    return unused;
}

static void *answer(void *unused) {
    pause_briefly();
    CHECK(close(accept(listener, NULL, NULL)) == 0);
    return unused;
}

static void *dial_or_answer(void *index) { return (intptr_t)index < 8 ? answer(NULL) : dial(NULL); }

static void *shut_down(void *unused) {
    pause_briefly();
    CHECK(shutdown(listener, SHUT_RD) == 0);
    return unused;
}

static void accepting(void) {
    struct address client = {.length = sizeof client.storage};
    listener = bound_socket(domain, SOCK_STREAM, 16, &address);
    co_t other = start(dial, NULL);
    int accepted = SHOW_OPENED(accept(listener, RAW(client), &client.length));
    SHOW(client.length);
    SHOW(fcntl(accepted, F_GETFL));
    SHOW(accept(accepted, NULL, NULL));
    finish(other);

    other = start(dial, NULL);
    accepted = SHOW_OPENED(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    SHOW(fcntl(accepted, F_GETFL));
    SHOW(fcntl(accepted, F_GETFD));
    finish(other);
    run_copies(dial_or_answer, 16);

    SHOW(accept4(listener, NULL, NULL, 1));
    SHOW(accept(CLOSED, NULL, NULL));
    SHOW(accept(socket(domain, SOCK_DGRAM, 0), NULL, NULL));
    SHOW(read(listener, inbox, 8));
    SHOW(fcntl(listener, F_GETFL));
    set_nonblocking(listener, 1);
    SHOW(accept(listener, NULL, NULL));
    set_nonblocking(listener, 0);
    set_limit(listener, SO_RCVTIMEO, LIMIT_MS);
    SHOW_SLOW(accept4(listener, NULL, NULL, 0));
    set_limit(listener, SO_RCVTIMEO, 0);

    other = start(shut_down, NULL);
    SHOW(accept(listener, NULL, NULL));
    finish(other);
    close(listener);
}

static void connecting(void) {
    listener = bound_socket(domain, SOCK_STREAM, -1, &address);
    int client = socket(domain, SOCK_STREAM, 0);
    SHOW(read(client, inbox, 8));
    SHOW(connect(client, RAW(address), address.length));
    SHOW(connect(client, RAW(address), address.length));
    SHOW(connect(client, RAW(address), 1));
    SHOW(connect(CLOSED, RAW(address), address.length));

    /* The same socket can try again, and fills the backlog. */
    CHECK(listen(listener, 0) == 0);
    SHOW(connect(client, RAW(address), address.length));
    if (domain == AF_INET) SHOW(connect(client, RAW(address), address.length));
    SHOW(fcntl(client, F_GETFL));
    CHECK(poll(&(struct pollfd){listener, POLLIN, 0}, 1, -1) == 1);

    int hasty = socket(domain, SOCK_STREAM | SOCK_NONBLOCK, 0);
    SHOW(connect(hasty, RAW(address), address.length));
    close(hasty);

    int late = socket(domain, SOCK_STREAM, 0);
    set_limit(late, SO_SNDTIMEO, LIMIT_MS);
    SHOW_SLOW(connect(late, RAW(address), address.length));
    SHOW_SLOW(connect(late, RAW(address), address.length));
    set_limit(late, SO_SNDTIMEO, 0);
    co_t other = start(answer, NULL);
    SHOW(connect(late, RAW(address), address.length));
    finish(other);
    SHOW(write(late, pattern, 8));
    close(listener);
}

void connections(void) {
    for (int is_local = 0; is_local < 2; is_local++) {
        domain = is_local ? AF_UNIX : AF_INET;
        CONTEXT(is_local ? "unix" : "tcp");
        accepting();
        connecting();
    }
}

/* Shows that a read waits, and has the hooks learn about the descriptor. */
static void read_from_peer(int reader, int writer) {
    co_t other = peer(writer, "w3");
    SHOW(read(reader, inbox, 8));
    finish(other);
}

static void *make_nonblocking(void *descriptor) {
    set_nonblocking(*(int *)descriptor, 1);
    return NULL;
}

static void shared_settings(void) {
    struct link link = open_link(TCP);
    int copies[] = {SHOW_OPENED(dup(link.reader)),
                    SHOW(dup2(link.reader, 100)),
                    SHOW(dup3(link.reader, 101, O_CLOEXEC)),
                    SHOW(fcntl(link.reader, F_DUPFD, 102)),
                    SHOW(fcntl64(link.reader, F_DUPFD_CLOEXEC, 103))};
    for (size_t index = 0; index < COUNT(copies); index++) {
        CONTEXT("copy %zu", index);
        read_from_peer(link.reader, link.writer);
        SHOW(ioctl(copies[index], FIONBIO, &(int){1}));
        SHOW(read(link.reader, inbox, 8));
        SHOW(fcntl64(link.reader, F_SETFL, 0));
        read_from_peer(copies[index], link.writer);
        set_limit(link.reader, SO_RCVTIMEO, LIMIT_MS);
        SHOW_SLOW(read(copies[index], inbox, 8));
        set_limit(copies[index], SO_RCVTIMEO, 0);
        SHOW(close(copies[index]));
        SHOW(close(copies[index]));
    }
    read_from_peer(link.reader, link.writer);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, make_nonblocking, &link.reader) == 0 && pthread_join(thread, NULL) == 0);
    SHOW(read(link.reader, inbox, 8));

    SHOW(dup(CLOSED));
    SHOW(dup2(link.reader, link.reader) == link.reader);
    SHOW(dup3(link.reader, link.reader, 0));
    SHOW(fcntl(CLOSED, F_SETFL, 0));
    SHOW(ioctl(CLOSED, FIONBIO, &(int){1}));
    SHOW(setsockopt(link.reader, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1000000}, sizeof(struct timeval)));
    SHOW(socket(-1, 0, 0));
    SHOW(socketpair(AF_INET, SOCK_STREAM, 0, copies));
    SHOW(pipe2(copies, -1));
    close_link(link);
}

static void *close_it(void *descriptor) { return (void *)(intptr_t)close(*(int *)descriptor); }

/* However a number is freed, its next owner is taken for what it is. */
static void reused_numbers(void) {
    enum { NUMBER = 200, WAYS = 9 };
    for (int way = 0; way < WAYS; way++) {
        CONTEXT("way %d", way);
        struct link old = open_link(TCP), new = open_link(PIPE);
        int number = dup2(old.reader, NUMBER);
        read_from_peer(number, old.writer);
        pthread_t thread;
        FILE *stream = NULL;
        switch (way) {
        case 0: SHOW(close(number)); break;
        case 1: SHOW(close_range(number, number + 5, 0)); break;
        case 2: closefrom(number); break;
        case 3: SHOW(fclose(fdopen(number, "r"))); break;
        case 4: SHOW(fileno(stream = freopen("/dev/null", "r", fdopen(number, "r")))); break;
        case 5: SHOW(fileno(stream = freopen64("/dev/null", "r", fdopen(number, "r")))); break;
        case 6: CHECK(pthread_create(&thread, NULL, close_it, &number) == 0 && pthread_join(thread, NULL) == 0); break;
        case 7: SHOW(syscall(SYS_close, number)); break;
        }
        if (way < 7) SHOW(read(number, inbox, 8));
        if (stream) fclose(stream);
        /* Behind the hooks' back, unless the closing was. */
        SHOW(way < 7 ? syscall(SYS_dup3, new.reader, number, 0) : dup2(new.reader, number));
        read_from_peer(number, new.writer);
        close(number);
        close_link(old);
        close_link(new);
    }
}

void descriptors(void) {
    shared_settings();
    reused_numbers();
    FILE *child = popen("echo hello", "r");
    SHOW(read(fileno(child), inbox, 100));
    SHOW(pclose(child));
}
