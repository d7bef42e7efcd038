/* FreeRTOS's rows, one in each image. Its signal is a task notification. */

/* These follow src/lib.rs, whose checks fail if the counts differ. */
enum { ROUNDS = 1000, YIELDERS = 5, INTERRUPTED = 62, ASLEEP = 63, SLEEP_MILLIS = 10000 };
#ifdef ROW_TIMEOUT
enum { SLEEPERS = 32, PATIENCE = 20000 };
#else
enum { SLEEPERS = 0, PATIENCE = 0xFFFFFFFF };
#endif

#define TASKS (YIELDERS + SLEEPERS)
#define STACK_WORDS 512
#include "tasks.h"

extern volatile uint32_t COUNTERS[];
void pass_begins(void), pass_ends(size_t partners, size_t sleepers);
_Noreturn void check_failed(uint32_t line);

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__LINE__))
#define MEASURE(partners, ...)                              \
    for (;;) {                                              \
        pass_begins();                                      \
        for (uint32_t round = ROUNDS; round > 0; round--) { \
            __VA_ARGS__;                                    \
        }                                                   \
        pass_ends(partners, SLEEPERS);                      \
    }

static TaskHandle_t leader;

#if defined ROW_YIELD

static void partner(void *index) {
    for (;;) {
        COUNTERS[(uintptr_t)index]++;
        taskYIELD();
    }
}

static void lead(void *unused) {
    for (int index = 1; index < YIELDERS; index++) spawn(partner, index, 2);
    MEASURE(YIELDERS - 1, taskYIELD())
}

#elif defined ROW_SIGNAL || defined ROW_TIMEOUT

static void sleeper(void *index) {
    COUNTERS[ASLEEP]++;
    vTaskDelay(SLEEP_MILLIS + (uintptr_t)index);
    CHECK(!"a sleeper woke");
}

static void partner(void *unused) {
    for (;;) {
        CHECK(ulTaskNotifyTake(pdTRUE, portMAX_DELAY));
        COUNTERS[1]++;
        xTaskNotifyGive(leader);
    }
}

static void lead(void *unused) {
    for (int index = 0; index < SLEEPERS; index++) spawn(sleeper, 2 + index, 2);
    TaskHandle_t other = spawn(partner, 1, 2);
    MEASURE(1, xTaskNotifyGive(other); CHECK(ulTaskNotifyTake(pdTRUE, PATIENCE)))
}

#elif defined ROW_QUEUE

static QueueHandle_t there, back;

static void partner(void *unused) {
    for (uint32_t value;;) {
        CHECK(xQueueReceive(there, &value, portMAX_DELAY));
        COUNTERS[1]++;
        CHECK(xQueueSend(back, &value, portMAX_DELAY));
    }
}

static void lead(void *unused) {
    static StaticQueue_t states[2];
    static uint32_t storage[2][4];
    there = xQueueCreateStatic(4, 4, (uint8_t *)storage[0], &states[0]);
    back = xQueueCreateStatic(4, 4, (uint8_t *)storage[1], &states[1]);
    spawn(partner, 1, 2);
    uint32_t answer;
    MEASURE(1, CHECK(xQueueSend(there, &round, portMAX_DELAY));
            CHECK(xQueueReceive(back, &answer, portMAX_DELAY) && answer == round))
}

#elif defined ROW_MESSAGE

static void lead(void *unused) {
    static StaticQueue_t state;
    static uint32_t storage[4][4];
    QueueHandle_t queue = xQueueCreateStatic(4, sizeof *storage, (uint8_t *)storage, &state);
    uint32_t sent[4] = {1, 2, 3}, received[4];
    __asm__("" ::"r"(sent), "r"(received) : "memory");
    MEASURE(0, sent[3] = round; CHECK(xQueueSend(queue, sent, portMAX_DELAY));
            CHECK(xQueueReceive(queue, received, portMAX_DELAY) && received[3] == round))
}

#elif defined ROW_SEMAPHORE || defined ROW_MUTEX

static void lead(void *unused) {
    static StaticSemaphore_t state;
#ifdef ROW_MUTEX
    SemaphoreHandle_t lock = xSemaphoreCreateMutexStatic(&state);
#else
    SemaphoreHandle_t lock = xSemaphoreCreateBinaryStatic(&state);
    xSemaphoreGive(lock);
#endif
    CHECK(xSemaphoreTake(lock, 0) && !xSemaphoreTake(lock, 0) && xSemaphoreGive(lock));
    MEASURE(0, CHECK(xSemaphoreTake(lock, portMAX_DELAY)); xSemaphoreGive(lock))
}

#elif defined ROW_INTERRUPT

#define PRIORITY (*(volatile uint8_t *)0xE000E400)
#define SET_PENDING (*(volatile uint32_t *)0xE000E200)

EXPORTED void DefaultHandler(void) {
    BaseType_t has_woken = pdFALSE;
    COUNTERS[INTERRUPTED] += COUNTERS[0];
    vTaskNotifyGiveFromISR(leader, &has_woken);
    portYIELD_FROM_ISR(has_woken);
}

/* The handler switches away from it, so it need not yield. */
static void background(void *unused) {
    for (;;) SET_PENDING = 1;
}

static void lead(void *unused) {
    PRIORITY = configMAX_SYSCALL_INTERRUPT_PRIORITY;
    spawn(background, 1, 1);
    MEASURE(0, COUNTERS[0] = round; CHECK(ulTaskNotifyTake(pdTRUE, portMAX_DELAY)))
}

#endif

void freertos_main(void) {
    leader = spawn(lead, 0, 2);
    vTaskStartScheduler();
}
