/* A pthread program. The test renames its calls, and expects the same output. */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { WORKERS = 8, JOBS = 500, ROOM = 4 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_job = PTHREAD_COND_INITIALIZER;
static sem_t has_room;
static pthread_key_t tally;
static int queue[ROOM], queued, is_closed;
static long total;

static void hand_in(void *sum) {
    pthread_mutex_lock(&lock);
    total += *(long *)sum;
    pthread_mutex_unlock(&lock);
    free(sum);
}

static int next_job(void) {
    pthread_mutex_lock(&lock);
    while (queued == 0 && !is_closed) pthread_cond_wait(&has_job, &lock);
    int job = queued > 0 ? queue[--queued] : 0;
    pthread_mutex_unlock(&lock);
    if (job == 0) pthread_exit(&tally);
    sem_post(&has_room);
    return job;
}

static void *work(void *unused) {
    pthread_setspecific(tally, calloc(1, sizeof(long)));
    for (;;) {
        int job = next_job();
        usleep(job % 50);
        *(long *)pthread_getspecific(tally) += job * job;
    }
    return unused;
}

static void *produce(void *unused) {
    for (int job = 1; job <= JOBS; job++) {
        sem_wait(&has_room);
        pthread_mutex_lock(&lock);
        queue[queued++] = job;
        is_closed = job == JOBS;
        is_closed ? pthread_cond_broadcast(&has_job) : pthread_cond_signal(&has_job);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

int main(void) {
    pthread_t workers[WORKERS], producer;
    pthread_attr_t detached;
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    pthread_key_create(&tally, hand_in);
    sem_init(&has_room, 0, ROOM);
    for (int index = 0; index < WORKERS; index++) pthread_create(workers + index, NULL, work, NULL);
    pthread_create(&producer, &detached, produce, NULL);

    int exits = 0, room, taken = 0;
    for (int index = 0; index < WORKERS; index++) {
        void *result;
        exits += pthread_join(workers[index], &result) == 0 && result == &tally;
    }
    sem_getvalue(&has_room, &room);
    while (sem_trywait(&has_room) == 0) taken++;
    int has_timed_out = sem_timedwait(&has_room, &(struct timespec){0, 0}) == -1 && errno == ETIMEDOUT;
    printf("%ld %d %d %d %d\n", total, exits, room, taken, has_timed_out);
    return pthread_cond_destroy(&has_job) | pthread_mutex_destroy(&lock) | sem_destroy(&has_room);
}
