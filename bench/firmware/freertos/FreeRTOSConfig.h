/* FreeRTOS at its fastest: cooperative, statically allocated, no asserts and no stack checks. */
#pragma once

#include <stdint.h>
#include <string.h>

#define configCPU_CLOCK_HZ 25000000
#define configTICK_RATE_HZ 1000
#define configTICK_TYPE_WIDTH_IN_BITS TICK_TYPE_WIDTH_32_BITS
#define configUSE_PREEMPTION 0
#define configUSE_PORT_OPTIMISED_TASK_SELECTION 1
#define configMAX_PRIORITIES 3
#define configMAX_TASK_NAME_LEN 1
#define configMINIMAL_STACK_SIZE 64
#define configMAX_SYSCALL_INTERRUPT_PRIORITY 0x40
#define configSUPPORT_STATIC_ALLOCATION 1
#define configSUPPORT_DYNAMIC_ALLOCATION 0
#define configCHECK_HANDLER_INSTALLATION 0
#define configUSE_IDLE_HOOK 0
#define configUSE_TICK_HOOK 0
#define INCLUDE_vTaskDelay 1

#ifdef ROW_MUTEX
#define configUSE_MUTEXES 1
#endif

#ifdef ROW_SIZE
#define configUSE_TASK_NOTIFICATIONS 0
#else
/* Lets a wait with no timeout skip the list of sleepers. */
#define INCLUDE_vTaskSuspend 1

/* A message is 4 or 16 bytes, and this beats a library's memcpy at those sizes. */
static inline void *copy_words(void *to, const void *from, size_t size) {
    typedef struct { uint32_t words[4]; } __attribute__((may_alias)) Four;
    typedef uint32_t __attribute__((may_alias)) One;
    if (size == sizeof(Four)) {
        *(Four *)to = *(const Four *)from;
    } else {
        *(One *)to = *(const One *)from;
    }
    return to;
}
#define memcpy copy_words
#endif

/* The names in cortex-m-rt's vector table. */
#define vPortSVCHandler SVCall
#define xPortPendSVHandler PendSV
#define xPortSysTickHandler SysTick

/* What Rust or the port's assembly refers to must survive whole-program optimisation. */
#define EXPORTED __attribute__((used, externally_visible))
EXPORTED void SVCall(void), PendSV(void), SysTick(void), vTaskSwitchContext(void);
EXPORTED void freertos_main(void);
__attribute__((externally_visible)) extern struct tskTaskControlBlock *volatile pxCurrentTCB;
