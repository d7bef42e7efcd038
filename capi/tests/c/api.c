/* The C API. Each case runs in main, and is named for the promise that it checks. */
#include "check.h"
#include <fenv.h>
#include <sys/resource.h>

static char trail[64];
static void mark(char letter) { trail[strlen(trail)] = letter; }

static void take_turns(void *letter) {
    for (int turn = 0; turn < 2; turn++) {
        mark(*(char *)letter);
        turn ? co_yield() : co_yield_now();
    }
}

static void coroutines_start_in_run_and_take_turns(void) {
    for (int run = 0; run < 2; run++) {
        memset(trail, 0, sizeof trail);
        CHECK(co_create(take_turns, "a") == 0 && co_create(take_turns, "b") == 0);
        co_yield();
        CHECK(co_sleep(1) == 0 && trail[0] == 0);
        CHECK(co_run() == 0 && strcmp(trail, "abab") == 0);
    }
    CHECK(co_run() == 0);
}

static void *give_self(void *unused) { return unused ? unused : (void *)co_self(); }
static void *join_argument(void *id) { return (void *)(intptr_t)co_join(*(co_t *)id, NULL); }
static void *sleep_long(void *unused) { return unused ? unused : (void *)(intptr_t)co_sleep(UINT64_MAX); }

static void *misuse_ids(void *unused) {
    CHECK(co_run() == EPERM && co_join(co_self(), NULL) == EDEADLK);
    co_t sleeper = start(sleep_long, NULL), joiner = start(join_argument, &sleeper);
    co_yield();
    CHECK(co_join(sleeper, NULL) == EINVAL && co_detach(sleeper) == EINVAL);
    CHECK(co_cancel(joiner) == 0 && finish(joiner) == (void *)ECANCELED);
    CHECK(co_detach(sleeper) == 0 && co_detach(sleeper) == EINVAL && co_join(sleeper, NULL) == EINVAL);
    CHECK(co_cancel(sleeper) == 0);
    co_yield();
    CHECK(co_cancel(sleeper) == ESRCH);
    return unused;
}

static void an_id_is_good_until_it_is_joined_or_forgotten(void) {
    co_t first = start(give_self, NULL), second = start(give_self, NULL);
    CHECK(co_self() == 0 && !co_equal(first, second));
    CHECK(finish(second) == (void *)second && finish(first) == (void *)first);
    CHECK(co_join(first, NULL) == ESRCH && co_detach(first) == ESRCH && co_cancel(0) == ESRCH);
    finish(start(misuse_ids, NULL));
}

static void null_pointers_and_wrong_values_are_refused(void) {
    co_t id;
    co_attr_t attributes;
    co_mutexattr_t kind;
    co_sem_t semaphore;
    CHECK(co_create(NULL, NULL) == EINVAL && co_spawn(NULL, NULL, give_self, NULL) == EINVAL);
    CHECK(co_attr_init(NULL) == EINVAL && co_attr_init(&attributes) == 0);
    CHECK(co_attr_setstacksize(&attributes, CO_STACK_MIN - 1) == EINVAL);
    CHECK(co_attr_setdetachstate(&attributes, 2) == EINVAL && co_mutexattr_settype(&kind, 3) == EINVAL);
    for (int shift = 0; shift < 12; shift++) {
        CHECK(co_attr_setstacksize(&attributes, SIZE_MAX >> shift) == 0);
        CHECK(co_spawn(&id, &attributes, give_self, NULL) == EAGAIN);
    }
    CHECK(co_mutex_lock(NULL) == EINVAL && co_cond_signal(NULL) == EINVAL && co_key_create(NULL, NULL) == EINVAL);
    CHECK(co_sem_init(&semaphore, 1, 0) == -1 && errno == ENOSYS);
    CHECK(co_sem_init(&semaphore, 0, INT32_MAX) == 0 && co_sem_post(&semaphore) == -1 && errno == EOVERFLOW);
    CHECK(co_setspecific(5, "") == EINVAL && co_getspecific(-1) == NULL && co_wait_fd(-1, POLLIN, -1) == EBADF);
}

static void *use_stack(void *size) {
    volatile char room[(size_t)size];
    for (size_t index = 0; index < (size_t)size; index += 512) room[index] = 1;
    return (void *)(intptr_t)room[0];
}

static void a_stack_has_the_size_asked_for(void) {
    for (size_t size = CO_STACK_MIN, told; size < 100 << 20; size = size * 4 + 1) {
        co_t id;
        co_attr_t attributes;
        CHECK(co_attr_init(&attributes) == 0 && co_attr_setstacksize(&attributes, size) == 0);
        CHECK(co_attr_getstacksize(&attributes, &told) == 0 && told == size);
        CHECK(co_spawn(&id, &attributes, use_stack, (void *)(size - 2048)) == 0 && finish(id));
        CHECK(co_attr_destroy(&attributes) == 0);
    }
}

static void overflow(void) { finish(start(use_stack, (void *)(2 * CO_STACK_DEFAULT))); }

static int count;
static void count_and_breed(void *generations) {
    count++;
    co_yield();
    if (generations) CHECK(co_create(count_and_breed, (char *)generations - 1) == 0);
}

static void stacks_are_added_as_needed_and_reused(void) {
    for (int index = 0; index < 5000; index++) CHECK(co_create(count_and_breed, (void *)39) == 0);
    CHECK(co_run() == 0 && count == 200000);
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss < 200000);
}

static void *keep_state(void *index) {
    static const int modes[] = {FE_UPWARD, FE_TONEAREST, FE_DOWNWARD, FE_TOWARDZERO};
    CHECK(errno == 0 && fegetround() == FE_TOWARDZERO);
    int mode = modes[(intptr_t)index], code = 100 + (intptr_t)index;
    CHECK(fesetround(mode) == 0);
    volatile double one = 1, third = one / 3;
    volatile long double long_third = (long double)one / 3;
    for (int turn = 0; turn < 4; turn++) {
        errno = code;
        turn % 2 ? co_yield() : (void)co_sleep(100);
        CHECK(errno == code && fegetround() == mode && one / 3 == third && (long double)one / 3 == long_third);
    }
    return NULL;
}

static void each_keeps_its_errno_and_rounding(void) {
    CHECK(fesetround(FE_TOWARDZERO) == 0);
    run_copies(keep_state, 4);
    CHECK(fegetround() == FE_TOWARDZERO);
}

static co_mutex_t mutex = CO_MUTEX_INITIALIZER;
static co_cond_t condition = CO_COND_INITIALIZER;
static co_sem_t semaphore;

static void *wait_in_every_way(void *unused) {
    CHECK(co_cond_wait(&condition, &mutex) == EPERM && co_mutex_lock(&mutex) == 0);
    CHECK(co_cond_wait(&condition, &mutex) == ECANCELED && co_mutex_unlock(&mutex) == 0);
    CHECK(co_sleep(0) == ECANCELED && co_sem_wait(&semaphore) == -1 && errno == ECANCELED);
    int ends[2];
    CHECK(pipe(ends) == 0 && co_wait_fd(ends[0], POLLIN, -1) == ECANCELED);
    return unused;
}

static void *cancel_under_lock(void *id) {
    CHECK(co_mutex_lock(&mutex) == 0 && co_cancel(*(co_t *)id) == 0 && co_sleep(1000) == 0);
    CHECK(co_mutex_unlock(&mutex) == 0);
    return NULL;
}

static void cancellation_fails_every_wait_but_a_lock(void) {
    CHECK(co_sem_init(&semaphore, 0, 0) == 0);
    co_t victim = start(wait_in_every_way, NULL), early = start(sleep_long, NULL);
    CHECK(co_cancel(early) == 0);
    finish(start(cancel_under_lock, &victim));
    CHECK(finish(early) == (void *)ECANCELED && co_sem_destroy(&semaphore) == 0);
}

static void *fail_to_lock(void *unused) {
    struct timespec soon = after(CLOCK_REALTIME, 5);
    CHECK(co_mutex_trylock(&mutex) == EBUSY && co_mutex_unlock(&mutex) == EPERM);
    CHECK(co_mutex_timedlock(&mutex, &soon) == ETIMEDOUT && co_mutex_timedlock(&mutex, &soon) == ETIMEDOUT);
    CHECK(co_mutex_timedlock(&mutex, &(struct timespec){0, -1}) == EINVAL);
    return unused;
}

static void *use_from_afar(void *unused) {
    CHECK(co_mutex_lock(&mutex) == EPERM);
    return unused;
}

static void *lock_and_signal(void *unused) {
    CHECK(co_mutex_lock(&mutex) == 0 && co_cond_signal(&condition) == 0 && co_mutex_unlock(&mutex) == 0);
    return unused;
}

static void *lock_twice_and_wait(void *unused) {
    CHECK(co_mutex_lock(&mutex) == 0 && co_mutex_trylock(&mutex) == 0);
    CHECK(co_cond_timedwait(&condition, &mutex, (struct timespec[]){after(CLOCK_REALTIME, 1)}) == ETIMEDOUT);
    CHECK(co_detach(start(lock_and_signal, NULL)) == 0 && co_cond_wait(&condition, &mutex) == 0);
    CHECK(co_mutex_unlock(&mutex) == 0 && co_mutex_unlock(&mutex) == 0 && co_mutex_unlock(&mutex) == EPERM);
    return unused;
}

static void a_mutex_knows_its_holder_and_its_thread(void) {
    CHECK(co_mutex_lock(&mutex) == 0 && co_mutex_lock(&mutex) == EDEADLK && co_mutex_destroy(&mutex) == EBUSY);
    finish(start(fail_to_lock, NULL));
    CHECK(co_mutex_unlock(&mutex) == 0);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, use_from_afar, NULL) == 0 && pthread_join(thread, NULL) == 0);

    co_mutexattr_t kind;
    CHECK(co_mutexattr_init(&kind) == 0 && co_mutexattr_settype(&kind, CO_MUTEX_RECURSIVE) == 0);
    CHECK(co_mutex_destroy(&mutex) == 0 && co_mutex_init(&mutex, &kind) == 0 && co_mutexattr_destroy(&kind) == 0);
    finish(start(lock_twice_and_wait, NULL));
}

static void wait_for_nobody(void *result) { *(int *)result = co_sem_wait(&semaphore) ? errno : 0; }

static void a_deadlock_fails_the_waits_and_the_run(void) {
    int result = 0;
    CHECK(co_sem_init(&semaphore, 0, 0) == 0 && co_create(wait_for_nobody, &result) == 0);
    CHECK(co_run() == EDEADLK && result == EDEADLK && co_run() == 0);
}

static co_key_t key;
static void destroy_slowly(void *letter) {
    CHECK(co_getspecific(key) == NULL && co_sleep(100) == 0);
    mark(*(char *)letter);
    if (*(char *)letter == 'a') CHECK(co_setspecific(key, "c") == 0);
}

static void *keep_value_and_exit(void *letter) {
    CHECK(co_getspecific(key) == NULL && co_setspecific(key, letter) == 0);
    co_yield();
    CHECK(co_cancel(co_self()) == 0);
    co_exit(co_getspecific(key));
}

static void values_are_private_and_destroyed_at_exit(void) {
    CHECK(co_key_create(&key, destroy_slowly) == 0 && co_setspecific(key, "main") == 0);
    co_t first = start(keep_value_and_exit, "a"), second = start(keep_value_and_exit, "b");
    CHECK(*(char *)finish(first) == 'a' && *(char *)finish(second) == 'b' && strcmp(trail, "abc") == 0);
    CHECK(strcmp(co_getspecific(key), "main") == 0 && co_key_delete(key) == 0 && co_key_delete(key) == EINVAL);
    CHECK(co_key_create(&key, NULL) == 0 && co_getspecific(key) == NULL);
    for (size_t made = 1; made < CO_KEYS_MAX; made++) CHECK(co_key_create(&key, NULL) == 0);
    CHECK(co_key_create(&key, NULL) == EAGAIN);
}

static int ends[2];
static void *wait_or_write(void *index) {
    if ((intptr_t)index < 3) CHECK(co_wait_fd(ends[0], POLLIN, -1) == 0);
    else CHECK(co_wait_fd(ends[0], POLLIN, 1000) == ETIMEDOUT && write(ends[1], "", 1) == 1);
    return NULL;
}

static void *wait_on_reused_numbers(void *unused) {
    for (int round = 0; round < 3; round++) {
        CHECK(pipe(ends) == 0);
        run_copies(wait_or_write, 4);
        CHECK(close(ends[0]) == 0 && close(ends[1]) == 0 && co_wait_fd(ends[0], POLLIN, -1) == EBADF);
    }
    return unused;
}

static void every_waiter_for_a_descriptor_wakes(void) {
    finish(start(wait_on_reused_numbers, NULL));
    CHECK(pipe(ends) == 0 && co_wait_fd(ends[0], POLLIN, 10) == ETIMEDOUT && co_wait_fd(ends[1], POLLOUT, 0) == 0);
}

static void *run_own_coroutines(void *unused) {
    co_t ids[100];
    for (size_t index = 0; index < COUNT(ids); index++) ids[index] = start(give_self, NULL);
    for (size_t index = 0; index < COUNT(ids); index++) CHECK(finish(ids[index]) == (void *)ids[index]);
    return unused;
}

static void each_thread_runs_its_own(void) {
    pthread_t threads[4];
    for (int index = 0; index < 4; index++) CHECK(pthread_create(threads + index, NULL, run_own_coroutines, NULL) == 0);
    for (int index = 0; index < 4; index++) CHECK(pthread_join(threads[index], NULL) == 0);
}

static void say_goodbye(void *unused) { CHECK(co_sleep(100) == 0 && puts("goodbye") >= 0 && !unused); }

static void exit_from_main(void) {
    CHECK(co_create(say_goodbye, NULL) == 0);
    co_exit(NULL);
}

int main(int argument_count, char **arguments) {
    static const struct test_case cases[] = {
        CASE(coroutines_start_in_run_and_take_turns),
        CASE(an_id_is_good_until_it_is_joined_or_forgotten),
        CASE(null_pointers_and_wrong_values_are_refused),
        CASE(a_stack_has_the_size_asked_for),
        CASE(stacks_are_added_as_needed_and_reused),
        CASE(each_keeps_its_errno_and_rounding),
        CASE(cancellation_fails_every_wait_but_a_lock),
        CASE(a_mutex_knows_its_holder_and_its_thread),
        CASE(a_deadlock_fails_the_waits_and_the_run),
        CASE(values_are_private_and_destroyed_at_exit),
        CASE(every_waiter_for_a_descriptor_wakes),
        CASE(each_thread_runs_its_own),
        CASE(overflow),
        CASE(exit_from_main),
    };
    case_named(cases, COUNT(cases), arguments[argument_count > 1 ? 1 : argument_count])();
    return 0;
}
