/* Every way to write, on every medium, in every situation. */
#include "scenario.h"

enum way { WRITE, WRITEV, SEND, SENDTO, SENDMSG, SENDMMSG, WAYS };
static const char *const way_names[] = {"write", "writev", "send", "sendto", "sendmsg", "sendmmsg"};
static enum way way;
static enum medium medium;

static volatile sig_atomic_t broken_pipes;
static void count_broken_pipe(int number) { broken_pipes += number == SIGPIPE; }

static ssize_t give(int to, size_t length, int flags) {
    struct iovec parts[] = {{pattern, length / 3}, {NULL, 0}, {pattern + length / 3, length - length / 3}};
    struct mmsghdr message = {.msg_hdr = {.msg_iov = parts, .msg_iovlen = COUNT(parts)}};
    switch (way) {
    case WRITE: return write(to, pattern, length);
    case WRITEV: return writev(to, parts, COUNT(parts));
    case SEND: return send(to, pattern, length, flags);
    case SENDTO: return sendto(to, pattern, length, flags, NULL, 0);
    case SENDMSG: return sendmsg(to, &message.msg_hdr, flags);
    default: return sendmmsg(to, &message, 1, flags) == 1 ? (ssize_t)message.msg_len : -1;
    }
}

static void at_once(void) {
    struct link link = open_link(medium);
    SHOW(give(CLOSED, 8, 0));
    SHOW(give(link.writer, 8, 0));
    SHOW(give(link.writer, 0, 0));
    if (!IS_SOCKET(medium)) SHOW(give(link.reader, 8, 0));
    if (!IS_STREAM(medium)) SHOW(give(link.writer, BIG, 0));
    close_link(link);
}

static void when_full(void) {
    struct link link = open_link(medium);
    size_t queued = fill(link.writer);
    /* TCP can find room again at any time, so there the next test stands in for these. */
    if (medium != TCP) {
        set_nonblocking(link.writer, 1);
        SHOW(give(link.writer, 4096, 0));
        set_nonblocking(link.writer, 0);
        if (way >= SEND) SHOW(give(link.writer, 4096, MSG_DONTWAIT));
    }
    if (medium != TCP && IS_SOCKET(medium)) {
        set_limit(link.writer, SO_SNDTIMEO, LIMIT_MS);
        SHOW_SLOW(give(link.writer, 4096, 0));
        set_limit(link.writer, SO_SNDTIMEO, 0);
    }
    co_t reader = peer(link.reader, "d%zu r4096", queued);
    SHOW(give(link.writer, 4096, 0));
    finish(reader);
    SHOW(fcntl(link.writer, F_GETFL));
    close_link(link);
}

static void more_than_fits(void) {
    struct link link = open_link(medium);
    co_t reader = peer(link.reader, "r1000 r%d", BIG - 1000);
    SHOW(give(link.writer, BIG, 0));
    finish(reader);
    if (IS_SOCKET(medium)) set_limit(link.writer, SO_SNDTIMEO, LIMIT_MS);
    else set_nonblocking(link.writer, 1);
    SHOW_PART(give(link.writer, BIG, 0), BIG);
    close_link(link);

    link = open_link(medium);
    if (way < SEND) set_nonblocking(link.writer, 1);
    SHOW_PART(give(link.writer, BIG, MSG_DONTWAIT), BIG);
    close_link(link);
}

static void to_a_peer_that_leaves(void) {
    struct link link = open_link(medium);
    co_t reader = peer(link.reader, "r1000 c");
    broken_pipes = 0;
    SHOW_PART(give(link.writer, BIG, 0), BIG);
    finish(reader);
    SHOW(broken_pipes);
    SHOW(give(link.writer, 8, 0));
    SHOW(give(link.writer, 8, 0));
    SHOW(give(link.writer, 8, MSG_NOSIGNAL));
    SHOW(broken_pipes);
    close_link(link);
}

void writing(void) {
    signal(SIGPIPE, count_broken_pipe);
    for (medium = 0; medium < MEDIA; medium++) {
        for (way = 0; way < WAYS; way++) {
            CONTEXT("%s, %s", medium_names[medium], way_names[way]);
            at_once();
            if (way >= SEND && !IS_SOCKET(medium)) continue;
            if (medium != UDP) when_full();
            if (IS_STREAM(medium)) more_than_fits();
            if (IS_STREAM(medium)) to_a_peer_that_leaves();
        }
    }
}
