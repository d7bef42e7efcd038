/* Waiting for several descriptors, for time, and for names. */
#include "scenario.h"
#include <netdb.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/select.h>

int __poll_chk(struct pollfd *, nfds_t, int, size_t);
int __ppoll_chk(struct pollfd *, nfds_t, const struct timespec *, const sigset_t *, size_t);

enum way { POLL, POLL_CHK, PPOLL, PPOLL_CHK, SELECT, PSELECT, EPOLL_WAIT, EPOLL_PWAIT, EPOLL_PWAIT2, WAYS };
static const char *const way_names[] = {"poll",    "__poll_chk", "ppoll",       "__ppoll_chk", "select",
                                        "pselect", "epoll_wait", "epoll_pwait", "epoll_pwait2"};
static enum way way;
static const sigset_t *mask;

static int by_select(struct pollfd *entries, int count, const struct timespec *limit) {
    static const short events[] = {POLLIN, POLLOUT, POLLPRI};
    fd_set sets[3] = {0};
    for (int index = 0; index < count; index++)
        for (int set = 0; set < 3; set++)
            if (entries[index].events & events[set]) FD_SET(entries[index].fd, sets + set);
    struct timeval time = {0, limit ? limit->tv_nsec / 1000 : 0};
    int result = way == SELECT ? select(FD_SETSIZE, sets, sets + 1, sets + 2, limit ? &time : NULL)
                               : pselect(FD_SETSIZE, sets, sets + 1, sets + 2, limit, mask);
    if (way == SELECT && result == 0) CHECK(time.tv_usec == 0);
    for (int index = 0; index < count; index++)
        for (int set = 0; set < 3; set++)
            if (FD_ISSET(entries[index].fd, sets + set)) entries[index].revents |= events[set];
    return result;
}

static int by_epoll(struct pollfd *entries, int count, int milliseconds, const struct timespec *limit) {
    struct epoll_event events[4];
    int epoll = epoll_create1(0);
    for (int index = 0; index < count; index++)
        CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, entries[index].fd, &(struct epoll_event){entries[index].events, {.fd = index}}) == 0);
    int result = way == EPOLL_WAIT    ? epoll_wait(epoll, events, 4, milliseconds)
                 : way == EPOLL_PWAIT ? epoll_pwait(epoll, events, 4, milliseconds, mask)
                                      : epoll_pwait2(epoll, events, 4, limit, mask);
    for (int index = 0; index < result; index++) entries[events[index].data.fd].revents = events[index].events;
    close(epoll);
    return result;
}

static int await(struct pollfd *entries, int count, int milliseconds) {
    struct timespec time = {0, milliseconds * 1000000L}, *limit = milliseconds < 0 ? NULL : &time;
    for (int index = 0; index < count; index++) entries[index].revents = 0;
    switch (way) {
    case POLL: return poll(entries, count, milliseconds);
    case POLL_CHK: return __poll_chk(entries, count, milliseconds, count * sizeof *entries);
    case PPOLL: return ppoll(entries, count, limit, mask);
    case PPOLL_CHK: return __ppoll_chk(entries, count, limit, mask, count * sizeof *entries);
    case SELECT:
    case PSELECT: return by_select(entries, count, limit);
    default: return by_epoll(entries, count, milliseconds, limit);
    }
}

static void await_peer(int idle, int watched, short events, co_t other) {
    struct pollfd entries[] = {{idle, POLLIN, 0}, {watched, events, 0}};
    SHOW(await(entries, 2, -1));
    SHOW(entries[0].revents);
    SHOW(entries[1].revents);
    finish(other);
}

static void on_medium(enum medium medium) {
    CONTEXT("%s, %s", way_names[way], medium_names[medium]);
    struct link idle = open_link(PIPE), link = open_link(medium);
    struct pollfd entries[] = {{idle.reader, POLLIN, 0}, {link.reader, POLLIN, 0}, {link.writer, POLLOUT, 0}};
    SHOW(await(entries, 2, 0));
    SHOW_SLOW(await(entries, 2, LIMIT_MS));
    SHOW(await(entries, 3, -1));
    await_peer(idle.reader, link.reader, POLLIN, peer(link.writer, "w3"));
    SHOW(await(entries, 3, -1));
    SHOW(read(link.reader, inbox, 8));
    if (medium == TCP) {
        /* A wait for urgent data must not make ordinary data look absent. */
        CHECK(write(link.writer, pattern, 2) == 2);
        SHOW_SLOW(await(&(struct pollfd){link.reader, POLLPRI, 0}, 1, LIMIT_MS));
        SHOW(read(link.reader, inbox, 8));
        await_peer(idle.reader, link.reader, POLLPRI, peer(link.writer, "u"));
        SHOW(recv(link.reader, inbox, 1, MSG_OOB));
    }
    await_peer(idle.reader, link.writer, POLLOUT, peer(link.reader, "d%zu", fill(link.writer)));
    if (medium != TCP) await_peer(idle.reader, link.reader, POLLIN, peer(link.writer, "c"));
    else await_peer(idle.reader, link.reader, POLLIN, peer(link.writer, "s"));
    close_link(link);
    close_link(idle);
}

static void ignore(int number) { (void)number; }

static void *signal_later(void *thread) {
    pause_briefly();
    pthread_kill(*(pthread_t *)thread, SIGUSR1);
    return NULL;
}

static void with_a_mask(void) {
    sigset_t blocked, before;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    signal(SIGUSR1, ignore);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    mask = &before;
    co_t other = start(signal_later, &(pthread_t){pthread_self()});
    SHOW(await(NULL, 0, -1));
    finish(other);
    mask = NULL;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void polling(void) {
    for (way = 0; way < WAYS; way++) {
        on_medium(TCP);
        on_medium(UNIX_STREAM);
        on_medium(PIPE);
        SHOW_SLOW(await(NULL, 0, LIMIT_MS));
        struct pollfd closed = {open("/dev/null", O_RDONLY), POLLIN, 0};
        close(closed.fd);
        if (way < EPOLL_WAIT) SHOW(await(&closed, 1, -1));
        SHOW(closed.revents);
        if (way != POLL && way != POLL_CHK && way != SELECT && way != EPOLL_WAIT) with_a_mask();
    }
    CONTEXT("oddities");
    struct link link = open_link(PIPE);
    struct pollfd entries[] = {{-1, POLLIN, 7}, {link.reader, 0, 7}, {link.reader, POLLIN, 7}};
    co_t other = peer(link.writer, "c");
    SHOW(poll(entries, 3, 100000) > 0 && poll(entries, 3, -1) == 2);
    for (int index = 0; index < 3; index++) SHOW(entries[index].revents);
    finish(other);
    struct epoll_event event;
    struct pollfd *volatile nowhere = NULL;
    SHOW(poll(nowhere, 1, -1));
    SHOW(ppoll(entries, 1, &(struct timespec){0, -1}, NULL));
    SHOW(select(-1, NULL, NULL, NULL, NULL));
    SHOW(select(0, NULL, NULL, NULL, &(struct timeval){-1, 0}));
    SHOW(select(1 << 20, &(fd_set){0}, NULL, NULL, &(struct timeval){0, 1000}));
    SHOW(epoll_wait(CLOSED, &event, 1, -1));
    SHOW(epoll_wait(link.reader, &event, 1, -1));
}

static atomic_int has_run;
static void *note_run(void *unused) {
    has_run = 1;
    return unused;
}

/* Repeats the call until another task or thread has had a turn. */
#define SHOW_GIVES_WAY(call)                                                                       \
    do {                                                                                           \
        SHOW(call);                                                                                \
        has_run = 0;                                                                               \
        co_t other = start(note_run, NULL);                                                        \
        while (!has_run) call;                                                                     \
        finish(other);                                                                             \
    } while (0)

static int look_up(const char *host, const char *service, int flags) {
    struct addrinfo hints = {.ai_flags = flags, .ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, *found;
    int status = getaddrinfo(host, service, &hints, &found);
    if (status == 0) {
        struct sockaddr_in *address = (struct sockaddr_in *)found->ai_addr;
        CHECK(address->sin_addr.s_addr == htonl(INADDR_LOOPBACK) && address->sin_port == htons(80));
        freeaddrinfo(found);
    }
    /* The resolver leaves errno unspecified. */
    errno = UNTOUCHED;
    return status;
}

void sleeps_and_names(void) {
    struct timespec limit = {0, LIMIT_MS * 1000000}, left = {7, 7}, wrong = {0, 1000000000};
    SHOW_SLOW(usleep(LIMIT_MS * 1000));
    SHOW_SLOW(nanosleep(&limit, &left));
    SHOW(left.tv_sec);
    SHOW(nanosleep(&wrong, NULL));
    SHOW(nanosleep(&(struct timespec){-1, 0}, NULL));
    SHOW(nanosleep(NULL, NULL));
    static const clockid_t clocks[] = {CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_BOOTTIME};
    for (size_t index = 0; index < COUNT(clocks); index++) {
        SHOW_SLOW(clock_nanosleep(clocks[index], 0, &limit, NULL));
        struct timespec deadline;
        SHOW_SLOW((deadline = after(clocks[index], LIMIT_MS), clock_nanosleep(clocks[index], TIMER_ABSTIME, &deadline, NULL)));
        SHOW(clock_nanosleep(clocks[index], 0, &wrong, NULL));
    }
    SHOW(clock_nanosleep(CLOCK_THREAD_CPUTIME_ID, 0, &limit, NULL));
    SHOW(clock_nanosleep(12345, 0, &limit, NULL));
    SHOW_GIVES_WAY(sleep(0));
    SHOW_GIVES_WAY(usleep(1));
    SHOW_GIVES_WAY(nanosleep(&(struct timespec){0, 1}, NULL));
    SHOW_GIVES_WAY(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &limit, NULL));
    SHOW_GIVES_WAY(sched_yield());
    SHOW_GIVES_WAY(poll(NULL, 0, 0));

    SHOW_GIVES_WAY(look_up("localhost", "80", 0));
    SHOW(look_up("127.0.0.1", "80", 0));
    SHOW(look_up(NULL, "80", 0));
    SHOW(look_up("localhost", "80", AI_NUMERICHOST));
    SHOW(look_up("localhost", "not a number", AI_NUMERICSERV));
    char host[NI_MAXHOST];
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    for (int flags = 0; flags <= NI_NUMERICHOST; flags++) {
        int status = getnameinfo((struct sockaddr *)&loopback, sizeof loopback, host, sizeof host, NULL, 0, flags);
        printf("getnameinfo = %d, %s\n", status, host);
    }
}
