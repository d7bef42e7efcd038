/* Every way to read, on every medium, in every situation. */
#include "scenario.h"

ssize_t __read_chk(int, void *, size_t, size_t);
ssize_t __recv_chk(int, void *, size_t, size_t, int);
ssize_t __recvfrom_chk(int, void *, size_t, size_t, int, struct sockaddr *, socklen_t *);

enum way { READ, READ_CHK, READV, RECV, RECV_CHK, RECVFROM, RECVFROM_CHK, RECVMSG, RECVMMSG, WAYS };
static const char *const way_names[] = {"read",     "__read_chk",     "readv",   "recv",    "__recv_chk",
                                        "recvfrom", "__recvfrom_chk", "recvmsg", "recvmmsg"};
static enum way way;
static enum medium medium;

static ssize_t take(int from, size_t length, int flags) {
    struct iovec parts[] = {{inbox, length / 3}, {NULL, 0}, {inbox + length / 3, length - length / 3}};
    struct mmsghdr message = {.msg_hdr = {.msg_iov = parts, .msg_iovlen = COUNT(parts)}};
    struct address sender = {.length = sizeof sender.storage};
    memset(inbox, 0, length);
    switch (way) {
    case READ: return read(from, inbox, length);
    case READ_CHK: return __read_chk(from, inbox, length, BIG);
    case READV: return readv(from, parts, COUNT(parts));
    case RECV: return recv(from, inbox, length, flags);
    case RECV_CHK: return __recv_chk(from, inbox, length, BIG, flags);
    case RECVFROM: return recvfrom(from, inbox, length, flags, RAW(sender), &sender.length);
    case RECVFROM_CHK: return __recvfrom_chk(from, inbox, length, BIG, flags, NULL, NULL);
    case RECVMSG: return recvmsg(from, &message.msg_hdr, flags);
    default: return recvmmsg(from, &message, 1, flags, NULL) == 1 ? (ssize_t)message.msg_len : -1;
    }
}

/* Reads while a peer follows a script, and once more after that if `then` is not zero. */
static void take_from_peer(const char *script, size_t length, int flags, size_t then) {
    CONTEXT("%s, %s, flags %#x, peer %s", medium_names[medium], way_names[way], flags, script);
    struct link link = open_link(medium);
    co_t writer = peer(link.writer, "%s", script);
    ssize_t count = SHOW(take(link.reader, length, flags));
    SHOW(count <= 0 || memcmp(inbox, pattern, (size_t)count < length ? (size_t)count : length) == 0);
    finish(writer);
    if (then) SHOW(take(link.reader, then, 0));
    SHOW(fcntl(link.reader, F_GETFL));
    close_link(link);
}

static void alone(void) {
    CONTEXT("%s, %s", medium_names[medium], way_names[way]);
    struct link link = open_link(medium);
    SHOW(take(CLOSED, 8, 0));
    SHOW(take(-1, 8, 0));
    if (!IS_SOCKET(medium)) SHOW(take(link.writer, 8, 0));
    if (way <= READV) SHOW(take(link.reader, 0, 0));
    if (way >= RECV) SHOW(take(link.reader, 8, MSG_DONTWAIT));
    if (way >= RECV && medium == TCP) SHOW(take(link.reader, 8, MSG_OOB));
    if (way >= RECV && medium == UDP) SHOW(take(link.reader, 8, MSG_ERRQUEUE));
    set_nonblocking(link.reader, 1);
    SHOW(take(link.reader, 8, 0));
    set_nonblocking(link.reader, 0);

    /* A short read, and then more that has come in with no wait in between. */
    co_t writer = peer(link.writer, "w3");
    SHOW(take(link.reader, 8, 0));
    finish(writer);
    CHECK(write(link.writer, pattern, 5) == 5);
    SHOW(take(link.reader, 8, 0));

    /* A read stops at an urgent mark, even once the urgent byte has been taken. */
    if (medium == TCP) {
        CHECK(write(link.writer, pattern, 3) == 3 && send(link.writer, "!", 1, MSG_OOB) == 1);
        CHECK(write(link.writer, pattern, 3) == 3);
        while (recv(link.reader, inbox, 1, MSG_OOB) != 1) continue;
        finish(peer(link.writer, "w0"));
        SHOW(take(link.reader, 8, 0));
        SHOW(take(link.reader, 8, 0));
    }

    if (IS_SOCKET(medium)) {
        set_limit(link.reader, SO_RCVTIMEO, LIMIT_MS);
        SHOW_SLOW(take(link.reader, 8, 0));
        CHECK(write(link.writer, pattern, 5) == 5);
        CHECK(poll(&(struct pollfd){link.reader, POLLIN, 0}, 1, -1) == 1);
        SHOW(take(link.reader, 8, MSG_WAITALL));
    }
    close_link(link);
}

static void with_low_water(void) {
    CONTEXT("%s, %s", medium_names[medium], way_names[way]);
    struct link link = open_link(medium);
    CHECK(setsockopt(link.reader, SOL_SOCKET, SO_RCVLOWAT, &(int){6}, sizeof(int)) == 0);
    co_t writer = peer(link.writer, medium == TCP ? "w6" : "w2 w2 w2");
    SHOW(take(link.reader, 100, 0));
    finish(writer);
    close_link(link);
}

static void with_flags(void) {
    take_from_peer("w5", 8, MSG_PEEK, 8);
    if (!IS_STREAM(medium)) {
        take_from_peer("w5", 3, MSG_TRUNC, 0);
        take_from_peer("w5 w4", 9, MSG_WAITALL, 9);
        return;
    }
    take_from_peer("w2 w5 w3", 9, MSG_WAITALL, 9);
    take_from_peer("w1048576", BIG, MSG_WAITALL, 0);
    take_from_peer("w2 w3 s", 9, MSG_WAITALL, 9);
    if (medium == TCP) {
        take_from_peer("w2 w7", 9, MSG_WAITALL | MSG_PEEK, 9);
        take_from_peer("w2 s", 9, MSG_WAITALL | MSG_PEEK, 9);
        take_from_peer("w2 x", 9, MSG_WAITALL, 9);
    }
}

void reading(void) {
    for (medium = 0; medium < MEDIA; medium++) {
        for (way = 0; way < WAYS; way++) {
            if (way >= RECV && !IS_SOCKET(medium)) {
                take_from_peer("w5", 8, 0, 0);
                continue;
            }
            alone();
            take_from_peer("w5", 8, 0, 0);
            take_from_peer("w5 w1", 3, 0, 1);
            if (IS_STREAM(medium) || medium == UNIX_PACKETS) {
                take_from_peer("c", 8, 0, 8);
                take_from_peer("w5 c", 8, 0, 8);
            }
            if (medium == TCP) take_from_peer("x", 8, 0, 8);
            if (medium == TCP) take_from_peer("w2 u w3", 2, 0, 8);
            if (IS_SOCKET(medium) && IS_STREAM(medium)) with_low_water();
            if (way >= RECV) with_flags();
        }
    }
}
