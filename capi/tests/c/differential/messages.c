/* Addresses, control messages, batches, wrong arguments, and regular files. */
#include "scenario.h"
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <termios.h>

ssize_t __pread_chk(int, void *, size_t, off_t, size_t);
ssize_t __pread64_chk(int, void *, size_t, off64_t, size_t);

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(4 * sizeof(int))];
};

static void *send_big_with_a_descriptor(void *socket) {
    union control control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &(int){STDIN_FILENO}, sizeof(int));
    struct msghdr message = {NULL, 0, &(struct iovec){pattern, BIG}, 1, &control, CMSG_SPACE(sizeof(int)), 0};
    pause_briefly();
    CHECK(sendmsg(*(int *)socket, &message, 0) == BIG);
    return NULL;
}

static void passed_descriptors(void) {
    struct link link = open_link(UNIX_STREAM);
    co_t sender = start(send_big_with_a_descriptor, &link.writer);
    for (size_t done = 0; done < BIG;) {
        union control control;
        struct iovec rest = {inbox + done, BIG - done};
        struct msghdr message = {NULL, 0, &rest, 1, &control, sizeof control, 0};
        done += SHOW_PART(recvmsg(link.reader, &message, MSG_WAITALL), BIG);
        SHOW(message.msg_controllen);
        SHOW(message.msg_flags);
        SHOW(message.msg_iov == &rest && rest.iov_base + rest.iov_len == inbox + BIG);
    }
    SHOW(memcmp(inbox, pattern, BIG));
    finish(sender);
    close_link(link);
}

static void batches(void) {
    struct iovec parts[] = {{inbox, 4}, {inbox + 4, 4}, {inbox + 8, 4}};
    struct mmsghdr batch[3] = {0};
    for (int index = 0; index < 3; index++) batch[index].msg_hdr = (struct msghdr){.msg_iov = parts + index, .msg_iovlen = 1};
    struct link link = open_link(UNIX_DATAGRAM);
    co_t writer = peer(link.writer, "w1 w6 w3");
    SHOW(recvmmsg(link.reader, batch, 3, 0, NULL));
    for (int index = 0; index < 3; index++) SHOW(batch[index].msg_len * 1000 + batch[index].msg_hdr.msg_flags);
    finish(writer);

    writer = peer(link.writer, "w2");
    SHOW(recvmmsg(link.reader, batch, 3, MSG_WAITFORONE, NULL));
    finish(writer);
    SHOW(sendmmsg(link.writer, batch, 3, 0));
    SHOW(recvmmsg(link.reader, batch, 3, 0, &(struct timespec){0, 0}));
    SHOW(recvmmsg(link.reader, batch, 3, 0, &(struct timespec){0, -1}));
    set_limit(link.reader, SO_RCVTIMEO, LIMIT_MS);
    SHOW(recvmmsg(link.reader, batch, 3, 0, NULL));
    SHOW(recvmmsg(link.reader, batch, 0, 0, NULL));
    SHOW(sendmmsg(link.writer, batch, 0, 0));
    SHOW(sendmmsg(CLOSED, batch, 0, 0));
    SHOW(recvmmsg(CLOSED, batch, 0, 0, NULL));
    close_link(link);
}

static void addresses(void) {
    struct address near, far, sender = {.length = sizeof sender.storage};
    int receiver = bound_socket(AF_UNIX, SOCK_DGRAM, -1, &far);
    int source = bound_socket(AF_UNIX, SOCK_DGRAM, -1, &near);
    int queued = 0;
    while (sendto(source, pattern, 1, MSG_DONTWAIT, RAW(far), far.length) == 1) queued++;
    co_t reader = peer(receiver, "d%d", queued);
    SHOW(sendto(source, pattern, 7, 0, RAW(far), far.length));
    finish(reader);
    SHOW(recvfrom(receiver, inbox, 100, 0, RAW(sender), &sender.length));
    SHOW(sender.length == near.length && memcmp(RAW(sender), RAW(near), near.length) == 0);
    SHOW(send(source, pattern, 1, 0));
    close(receiver);
    SHOW(sendto(source, pattern, 1, 0, RAW(far), far.length));
    close(source);
}

static void wrong_arguments(enum medium medium) {
    CONTEXT("%s", medium_names[medium]);
    static struct iovec many[1025];
    void *volatile nowhere = NULL;
    volatile int negative = -1;
    struct link link = open_link(medium);
    SHOW(write(link.writer, nowhere, 8));
    CHECK(write(link.writer, pattern, 8) == 8);
    SHOW(read(link.reader, nowhere, 8));
    SHOW(readv(link.reader, nowhere, 1));
    SHOW(readv(link.reader, many, 0));
    SHOW(readv(link.reader, many, negative));
    SHOW(readv(link.reader, many, COUNT(many)));
    SHOW(writev(link.writer, many, COUNT(many)));
    SHOW(recvmsg(link.reader, nowhere, 0));
    SHOW(sendmsg(link.writer, nowhere, 0));
    SHOW(sendmsg(link.writer, &(struct msghdr){.msg_iov = many, .msg_iovlen = COUNT(many)}, 0));
    SHOW(pread(link.reader, inbox, 8, 0));
    SHOW(fsync(link.reader));
    close_link(link);
}

static void *add_one(void *counter) {
    pause_briefly();
    CHECK(write(*(int *)counter, &(uint64_t){1}, 8) == 8);
    return NULL;
}

static void devices(void) {
    CONTEXT("devices");
    uint64_t value;
    int counter = eventfd(0, 0), timer = timerfd_create(CLOCK_MONOTONIC, 0);
    SHOW(read(counter, &value, 4));
    co_t adder = start(add_one, &counter);
    SHOW(read(counter, &value, 8));
    SHOW(value);
    finish(adder);
    CHECK(timerfd_settime(timer, 0, &(struct itimerspec){.it_value = {0, 2000000}}, NULL) == 0);
    SHOW(read(timer, &value, 8));

    int null = open("/dev/null", O_RDWR), zero = open("/dev/zero", O_RDONLY), full = open("/dev/full", O_WRONLY);
    SHOW(read(null, inbox, 8));
    SHOW(write(null, pattern, BIG));
    SHOW(read(zero, inbox, 4096));
    SHOW(write(full, pattern, 8));

    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    CHECK(terminal >= 0 && unlockpt(terminal) == 0);
    int far_end = open(ptsname(terminal), O_RDWR | O_NOCTTY);
    /* As a serial port is often set: a read gives up after so many tenths of a second. */
    struct termios modes;
    CHECK(tcgetattr(far_end, &modes) == 0);
    cfmakeraw(&modes);
    modes.c_cc[VMIN] = 0;
    for (modes.c_cc[VTIME] = 0; modes.c_cc[VTIME] < 2; modes.c_cc[VTIME]++) {
        CHECK(tcsetattr(far_end, TCSANOW, &modes) == 0);
        if (modes.c_cc[VTIME] == 0) SHOW(read(far_end, inbox, 8));
        else SHOW_SLOW(read(far_end, inbox, 8));
    }
    co_t typist = peer(far_end, "w1 c");
    SHOW(read(terminal, inbox, 8));
    SHOW(read(terminal, inbox, 8));
    finish(typist);
}

void messages(void) {
    passed_descriptors();
    batches();
    addresses();
    wrong_arguments(TCP);
    wrong_arguments(UNIX_STREAM);
    wrong_arguments(PIPE);
    devices();
}

void files(void) {
    struct iovec parts[] = {{inbox, 3}, {inbox + 3, 5}};
    int file = open(".", O_TMPFILE | O_RDWR, 0600), directory = open(".", O_RDONLY);
    CHECK(file >= 0);
    SHOW(write(file, pattern, BIG - 8));
    SHOW(writev(file, (struct iovec[]){{pattern + BIG - 8, 3}, {pattern + BIG - 5, 5}}, 2));
    SHOW(read(file, inbox, 8));
    SHOW(fsync(file));
    SHOW(fdatasync(file));
    SHOW(fsync(CLOSED));

    /* From the cache, from the disk, and half from each. */
    for (off_t cached = BIG; cached >= 0; cached -= BIG / 2) {
        CONTEXT("%ld cached", (long)cached);
        CHECK(posix_fadvise(file, cached, 0, POSIX_FADV_DONTNEED) == 0);
        memset(inbox, 0, BIG);
        SHOW(lseek(file, 5, SEEK_SET));
        SHOW(read(file, inbox, BIG));
        SHOW(memcmp(inbox, pattern + 5, BIG - 5));
        SHOW(lseek(file, 0, SEEK_CUR));
    }
    SHOW(lseek(file, BIG - 10, SEEK_SET));
    SHOW(readv(file, parts, 2));
    SHOW(readv(file, parts, 2));
    SHOW(pread(file, inbox, 8, 100));
    SHOW(memcmp(inbox, pattern + 100, 8));
    SHOW(pread64(file, inbox, 8, BIG - 3));
    SHOW(pread(file, inbox, 8, -1));
    SHOW(preadv(file, parts, 2, BIG - 4));
    SHOW(preadv64(file, parts, 2, 2 * BIG));
    SHOW(__pread_chk(file, inbox, 8, 0, BIG));
    SHOW(__pread64_chk(file, inbox, 8, 0, BIG));
    SHOW(lseek(file, 0, SEEK_CUR));

    SHOW(recv(file, inbox, 8, 0));
    SHOW(send(file, inbox, 8, 0));
    SHOW(accept(file, NULL, NULL));
    SHOW(connect(file, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(struct sockaddr)));
    SHOW(read(directory, inbox, 8));
    SHOW(write(directory, inbox, 8));
    struct pollfd entry = {file, POLLIN | POLLOUT, 0};
    SHOW(poll(&entry, 1, -1));
    SHOW(entry.revents);
    entry.events = POLLPRI;
    SHOW_SLOW(poll(&entry, 1, LIMIT_MS));
    SHOW(read(open("/proc/self/comm", O_RDONLY), inbox, 100));
}
