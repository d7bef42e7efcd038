/* hiredis clients side by side: hiredis PORT CLIENTS ROUNDS.
 * Prints the processor milliseconds, and the peak kilobytes without and with the kernel's share. */
#include "check.h"
#include <hiredis/hiredis.h>
#include <stdatomic.h>

static int port, clients, rounds;
static atomic_int arrived;

static long kernel_before, kernel_at_peak;

static long kilobytes(const char *path, const char *format) {
    FILE *file = fopen(path, "r");
    long value = -1;
    for (char line[256]; value < 0 && fgets(line, sizeof line, file);) sscanf(line, format, &value);
    CHECK(fclose(file) == 0 && value >= 0);
    return value;
}

/* Kernel stacks are counted only for the whole machine. */
static long kernel_memory(void) {
    return kilobytes("/proc/self/status", "VmPTE: %ld") + kilobytes("/proc/meminfo", "KernelStack: %ld");
}

static redisReply *expect(int type, void *answer) {
    redisReply *reply = answer;
    CHECK(reply && reply->type == type);
    return reply;
}

static void *client(void *argument) {
    int index = (intptr_t)argument;
    redisContext *redis = index % 2 ? redisConnect("127.0.0.1", port)
                                    : redisConnectWithTimeout("localhost", port, (struct timeval){100, 0});
    CHECK(redis && !redis->err);

    /* Each waits in BLPOP for the last to arrive, so all of them are blocked at once. */
    if (++arrived == clients) {
        kernel_at_peak = kernel_memory();
        for (int other = 0; other < clients; other++)
            freeReplyObject(expect(REDIS_REPLY_INTEGER, redisCommand(redis, "RPUSH %d:go:%d %d", getpid(), other, other)));
    }
    redisReply *reply = expect(REDIS_REPLY_ARRAY, redisCommand(redis, "BLPOP %d:go:%d 0", getpid(), index));
    CHECK(atoi(reply->element[1]->str) == index);
    freeReplyObject(reply);

    char key[32];
    snprintf(key, sizeof key, "%d:count:%d", getpid(), index);
    for (int round = 1; round <= rounds; round++) {
        reply = expect(REDIS_REPLY_INTEGER, redisCommand(redis, "INCR %s", key));
        CHECK(reply->integer == round);
        freeReplyObject(reply);
    }

    if (index == 0) {
        CHECK(redisSetTimeout(redis, (struct timeval){0, 10000}) == REDIS_OK);
        CHECK(!redisCommand(redis, "BLPOP nothing 0") && redis->err == REDIS_ERR_IO && errno == EAGAIN);
    }
    redisFree(redis);
    return NULL;
}

int main(int count, char **arguments) {
    CHECK(count == 4);
    port = atoi(arguments[1]), clients = atoi(arguments[2]), rounds = atoi(arguments[3]);
    kernel_before = kernel_memory();
    run_copies(client, clients);
    CHECK(arrived == clients);
    long resident = kilobytes("/proc/self/status", "VmHWM: %ld");
    printf("%f %ld %ld\n", seconds_on(CLOCK_PROCESS_CPUTIME_ID) * 1e3, resident, resident + kernel_at_peak - kernel_before);
    return 0;
}
