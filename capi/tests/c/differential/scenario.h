/* The scenarios print what each call returns, and the two builds must print the same.
 *
 * A peer starts a moment after the call under test, so that the call has to wait. As a coroutine
 * it cannot start at all unless the call parks. What is printed never depends on who came first. */
#pragma once
#include "../check.h"
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/uio.h>

/* errno is printed after a success too: it must not have moved. */
#define UNTOUCHED 1234
#define SHOW_AS(call, view)                                                                        \
    ({                                                                                             \
        errno = UNTOUCHED;                                                                         \
        long result = (long)(call);                                                                \
        int code = errno;                                                                          \
        printf("%s | %s:%d %s = %ld, errno %d\n", context, __func__, __LINE__, #call,             \
               (long)(view), code);                                                                \
        result;                                                                                    \
    })
#define SHOW(call) SHOW_AS(call, result)
#define SHOW_OPENED(call) SHOW_AS(call, result < 0 ? result : 0)
/* For a count that depends on buffer sizes: 1 if it is a part of `whole`. */
#define SHOW_PART(call, whole) SHOW_AS(call, result > 0 && result < (long)(whole) ? 1 : result)
/* Also shows that the call took at least LIMIT_MS, give or take a tick of the kernel's clock. */
#define SHOW_SLOW(call)                                                                            \
    ({                                                                                             \
        double began = seconds_on(CLOCK_MONOTONIC);                                                \
        SHOW(call);                                                                                \
        SHOW(seconds_on(CLOCK_MONOTONIC) - began >= LIMIT_MS / 1e3 - 0.0101);                      \
    })

#define LIMIT_MS 20
/* More than any pipe or socket here can hold. */
#define BIG (1 << 20)
#define CLOSED 999

extern char context[128];
#define CONTEXT(...) snprintf(context, sizeof context, __VA_ARGS__)

/* The bytes of every stream, and somewhere to read them to. */
extern char pattern[BIG], inbox[BIG];

enum medium { TCP, UNIX_STREAM, PIPE, FIFO, UDP, UNIX_DATAGRAM, UNIX_PACKETS, MEDIA };
extern const char *const medium_names[];
#define IS_SOCKET(medium) ((medium) != PIPE && (medium) != FIFO)
#define IS_STREAM(medium) ((medium) <= FIFO)

struct link {
    int reader, writer;
};
struct link open_link(enum medium medium);
void close_link(struct link link);

struct address {
    struct sockaddr_storage storage;
    socklen_t length;
};
#define RAW(address) ((struct sockaddr *)&(address).storage)
/* A socket on loopback, or in the working directory. It listens unless `backlog` is negative. */
int bound_socket(int domain, int type, int backlog, struct address *address);

void set_limit(int socket, int option, int milliseconds);
void set_nonblocking(int descriptor, int is_nonblocking);
/* Writes until there is no room, and returns how much that was. */
size_t fill(int descriptor);

/* Starts a peer, which pauses before each step of its script:
 *   wN  write the next N bytes      rN  read N bytes and check them     dN  discard N bytes
 *   s   shut down for writing       c   close                           x   reset the connection
 *   u   send an urgent byte */
co_t peer(int descriptor, const char *script, ...) __attribute__((format(printf, 2, 3)));
void pause_briefly(void);

void reading(void), writing(void), messages(void), files(void), connections(void), polling(void),
    descriptors(void), sleeps_and_names(void), locks(void), signals(void);
