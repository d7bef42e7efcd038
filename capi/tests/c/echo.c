/* A client and a server trade that many requests over TCP: echo REQUESTS. */
#include "check.h"
#include <netinet/in.h>

static struct sockaddr_in address = {.sin_family = AF_INET};
static int listener, requests;

static void *trade(void *is_client) {
    int stream = is_client ? socket(AF_INET, SOCK_STREAM, 0) : accept(listener, NULL, NULL);
    CHECK(!is_client || connect(stream, (struct sockaddr *)&address, sizeof address) == 0);
    for (int request = 0; request < requests; request++) {
        char buffer[64];
        CHECK(!is_client || write(stream, "ping", 4) == 4);
        CHECK(read(stream, buffer, sizeof buffer) == 4);
        CHECK(is_client || write(stream, buffer, 4) == 4);
    }
    return NULL;
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    requests = atoi(arguments[1]);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    run_copies(trade, 2);
    return 0;
}
