#include "scenario.h"
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/un.h>

char context[128], pattern[BIG], inbox[BIG];
const char *const medium_names[] = {"tcp", "unix", "pipe", "fifo", "udp", "unix datagram", "unix packets"};

/* Small fixed buffers, so that BIG does not fit and a full socket stays full. */
static int small_socket(int domain, int type) {
    int number = socket(domain, type, 0), size = 65536;
    CHECK(setsockopt(number, SOL_SOCKET, SO_SNDBUF, &size, sizeof size) == 0);
    CHECK(setsockopt(number, SOL_SOCKET, SO_RCVBUF, &size, sizeof size) == 0);
    return number;
}

int bound_socket(int domain, int type, int backlog, struct address *address) {
    int number = small_socket(domain, type);
    if (domain == AF_UNIX) {
        static int serial;
        struct sockaddr_un local = {.sun_family = AF_UNIX};
        snprintf(local.sun_path, sizeof local.sun_path, "socket-%d-%d", getpid(), serial++);
        CHECK(bind(number, (struct sockaddr *)&local, sizeof local) == 0);
    } else {
        struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        CHECK(bind(number, (struct sockaddr *)&loopback, sizeof loopback) == 0);
    }
    address->length = sizeof address->storage;
    CHECK(getsockname(number, RAW(*address), &address->length) == 0);
    CHECK(backlog < 0 || listen(number, backlog) == 0);
    return number;
}

struct link open_link(enum medium medium) {
    struct address address;
    int ends[2];
    if (medium == TCP) {
        int listener = bound_socket(AF_INET, SOCK_STREAM, 1, &address);
        ends[1] = small_socket(AF_INET, SOCK_STREAM);
        CHECK(connect(ends[1], RAW(address), address.length) == 0);
        CHECK((ends[0] = accept(listener, NULL, NULL)) >= 0);
        close(listener);
    } else if (medium == UDP) {
        ends[0] = bound_socket(AF_INET, SOCK_DGRAM, -1, &address);
        ends[1] = small_socket(AF_INET, SOCK_DGRAM);
        CHECK(connect(ends[1], RAW(address), address.length) == 0);
    } else if (medium == PIPE) {
        CHECK(pipe(ends) == 0);
    } else if (medium == FIFO) {
        char name[32];
        snprintf(name, sizeof name, "fifo-%d", getpid());
        CHECK(mkfifo(name, 0600) == 0);
        CHECK((ends[0] = open(name, O_RDONLY | O_NONBLOCK)) >= 0);
        CHECK((ends[1] = open(name, O_WRONLY)) >= 0);
        set_nonblocking(ends[0], 0);
        unlink(name);
    } else {
        int type = medium == UNIX_STREAM ? SOCK_STREAM : medium == UNIX_PACKETS ? SOCK_SEQPACKET : SOCK_DGRAM;
        CHECK(socketpair(AF_UNIX, type, 0, ends) == 0);
    }
    return (struct link){ends[0], ends[1]};
}

/* Either end may be closed already. No peer is running, so its number has no new owner. */
void close_link(struct link link) {
    close(link.reader);
    close(link.writer);
}

void set_limit(int socket, int option, int milliseconds) {
    struct timeval limit = {0, milliseconds * 1000};
    CHECK(setsockopt(socket, SOL_SOCKET, option, &limit, sizeof limit) == 0);
}

void set_nonblocking(int descriptor, int is_nonblocking) {
    int flags = fcntl(descriptor, F_GETFL) & ~O_NONBLOCK;
    CHECK(fcntl(descriptor, F_SETFL, flags | (is_nonblocking ? O_NONBLOCK : 0)) == 0);
}

size_t fill(int descriptor) {
    size_t total = 0, before;
    set_nonblocking(descriptor, 1);
    /* TCP finds more room once its first segments have been acknowledged. */
    do {
        before = total;
        for (ssize_t count; (count = write(descriptor, pattern, 4096)) > 0;) total += count;
    } while (total > before && poll(&(struct pollfd){descriptor, POLLOUT, 0}, 1, 5) >= 0);
    set_nonblocking(descriptor, 0);
    return total;
}

void pause_briefly(void) { usleep(2000); }

struct script {
    int descriptor;
    char text[64];
};

static void consume(int descriptor, size_t length, size_t *offset) {
    char piece[8192];
    for (ssize_t count; length > 0; length -= count) {
        CHECK((count = read(descriptor, piece, length < sizeof piece ? length : sizeof piece)) > 0);
        if (offset) {
            CHECK(memcmp(piece, pattern + *offset, count) == 0);
            *offset += count;
        }
    }
}

static void *follow(void *argument) {
    struct script *script = argument;
    int descriptor = script->descriptor;
    size_t offset = 0;
    for (char *next = script->text; *next; next += *next == ' ') {
        char step = *next++;
        ssize_t length = strtol(next, &next, 10);
        pause_briefly();
        if (step == 'w') CHECK(write(descriptor, pattern + offset, length) == length);
        if (step == 'w') offset += length;
        if (step == 'r') consume(descriptor, length, &offset);
        if (step == 'd') consume(descriptor, length, NULL);
        if (step == 's') CHECK(shutdown(descriptor, SHUT_WR) == 0);
        if (step == 'u') CHECK(send(descriptor, "!", 1, MSG_OOB) == 1);
        if (step == 'x') CHECK(setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, 8) == 0);
        if (step == 'c' || step == 'x') CHECK(close(descriptor) == 0);
    }
    free(script);
    return NULL;
}

co_t peer(int descriptor, const char *format, ...) {
    struct script *script = malloc(sizeof *script);
    script->descriptor = descriptor;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(script->text, sizeof script->text, format, arguments);
    va_end(arguments);
    return start(follow, script);
}

int main(int count, char **arguments) {
    static const struct test_case cases[] = {
        CASE(reading), CASE(writing),     CASE(messages), CASE(files),   CASE(connections),
        CASE(polling), CASE(descriptors), CASE(locks),    CASE(signals), CASE(sleeps_and_names),
    };
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t index = 0; index < BIG; index++) pattern[index] = index * 31 + index / 251;
    finish(start(call_case, case_named(cases, COUNT(cases), arguments[count > 1 ? 1 : count])));
    return 0;
}
