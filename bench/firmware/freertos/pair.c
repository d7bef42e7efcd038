/* Two tasks, a sleep and a queue of four words, on FreeRTOS. */

#define TASKS 2
#define STACK_WORDS 64
#include "tasks.h"

void consume(uint32_t value);

static QueueHandle_t queue;

static void produce(void *unused) {
    for (uint32_t value = 0;; value++) {
        vTaskDelay(1);
        xQueueSend(queue, &value, portMAX_DELAY);
    }
}

static void receive(void *unused) {
    for (uint32_t value;;) {
        if (xQueueReceive(queue, &value, portMAX_DELAY)) consume(value);
    }
}

void freertos_main(void) {
    static StaticQueue_t state;
    static uint32_t storage[4];
    __asm__(".globl CONTROL_BLOCK\n.set CONTROL_BLOCK, %c0" ::"i"(sizeof(StaticTask_t)));
    queue = xQueueCreateStatic(4, sizeof *storage, (uint8_t *)storage, &state);
    spawn(produce, 0, 1);
    spawn(receive, 1, 1);
    vTaskStartScheduler();
}

/* Rust's own are written for speed, and would add a kilobyte. */
EXPORTED void *memcpy(void *to, const void *from, size_t size) {
    while (size--) ((volatile char *)to)[size] = ((const char *)from)[size];
    return to;
}

EXPORTED void *memset(void *to, int byte, size_t size) {
    while (size--) ((volatile char *)to)[size] = byte;
    return to;
}
