/* Memory for TASKS tasks and the idle task, each with STACK_WORDS of stack. */

#include "FreeRTOS.h"
#include "semphr.h"
#include "task.h"

static StaticTask_t blocks[TASKS + 1];
static StackType_t stacks[TASKS + 1][STACK_WORDS];

void vApplicationGetIdleTaskMemory(StaticTask_t **block, StackType_t **stack,
                                   configSTACK_DEPTH_TYPE *words) {
    *block = &blocks[TASKS];
    *stack = stacks[TASKS];
    *words = STACK_WORDS;
}

/* The task is given its index. */
static TaskHandle_t spawn(TaskFunction_t body, uintptr_t index, UBaseType_t priority) {
    return xTaskCreateStatic(body, "", STACK_WORDS, (void *)index, priority, stacks[index],
                             &blocks[index]);
}
