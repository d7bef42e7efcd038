/* What every test program uses. With ON_THREADS, the co_ names mean pthread's. */
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef ON_THREADS
#define co_t pthread_t
#define co_spawn pthread_create
#define co_join pthread_join
#else
#include <cokern.h>
#endif

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: failed: %s (errno: %m)\n", __FILE__, __LINE__, #condition);    \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

static inline co_t start(void *(*function)(void *), void *argument) {
    co_t id;
    CHECK(co_spawn(&id, NULL, function, argument) == 0);
    return id;
}

static inline void *finish(co_t id) {
    void *result;
    CHECK(co_join(id, &result) == 0);
    return result;
}

/* Runs `count` copies side by side. Each gets its index. */
static inline void run_copies(void *(*function)(void *), intptr_t count) {
    co_t *ids = (co_t *)calloc(count, sizeof *ids);
    for (intptr_t index = 0; index < count; index++) ids[index] = start(function, (void *)index);
    for (intptr_t index = 0; index < count; index++) finish(ids[index]);
    free(ids);
}

static inline double seconds_on(clockid_t clock) {
    struct timespec time;
    CHECK(clock_gettime(clock, &time) == 0);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* A deadline that many milliseconds from now. */
static inline struct timespec after(clockid_t clock, long milliseconds) {
    struct timespec time;
    CHECK(clock_gettime(clock, &time) == 0);
    time.tv_nsec += milliseconds * 1000000;
    time.tv_sec += time.tv_nsec / 1000000000;
    time.tv_nsec %= 1000000000;
    return time;
}

/* A program of several cases runs the one that its argument names. */
struct test_case {
    const char *name;
    void (*run)(void);
};
#define CASE(function) {#function, function}

static inline void (*case_named(const struct test_case *cases, size_t count, const char *name))(void) {
    for (size_t index = 0; name && index < count; index++)
        if (strcmp(cases[index].name, name) == 0) return cases[index].run;
    fprintf(stderr, "no such case: %s\n", name ? name : "");
    exit(2);
}

static inline void *call_case(void *function) {
    ((void (*)(void))function)();
    return NULL;
}
