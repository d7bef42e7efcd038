// A C++ program for the debugging tools: `subject clean | overrun | overflow | abort`.
#include <cokern.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *fault;

// The sanitizer poisons the ends of `buffer`, and must find the stack to undo that on a throw.
__attribute__((noinline)) static void throw_from(int depth) {
    char buffer[100];
    snprintf(buffer, sizeof buffer, "%d", depth);
    co_sleep(1);
    if (atoi(buffer) == 0) throw depth;
    throw_from(depth - 1);
}

__attribute__((noinline)) static int recurse(int depth) {
    volatile char frame[200];
    frame[0] = 1;
    return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

__attribute__((noinline)) static void write_past_the_end(volatile int index) {
    char on_the_task_stack[16];
    co_yield_now();
    memset(on_the_task_stack, 1, index);
    puts(on_the_task_stack);
}

static void bystander(void *) {
    char kept[64] = "bystander is intact";
    try {
        throw_from(5);
    } catch (int) {
        char wide[4000];
        memset(wide, 0, sizeof wide);
        printf("%s%s\n", kept, wide);
    }
}

static void culprit(void *) {
    co_yield_now();
    if (!strcmp(fault, "overrun")) write_past_the_end(17);
    if (!strcmp(fault, "overflow")) recurse(0);
    if (!strcmp(fault, "abort")) abort();
}

static void *run_tasks(void *) {
    // The second round reuses the stacks.
    for (int round = 0; round < 2; round++) {
        co_create(bystander, NULL);
        co_create(culprit, NULL);
        if (co_run() != 0) exit(2);
    }
    return NULL;
}

int main(int, char **arguments) {
    fault = arguments[1];
    pthread_t thread;
    pthread_create(&thread, NULL, run_tasks, NULL);
    pthread_join(thread, NULL);
    run_tasks(NULL);
    puts("done");
}
