/* The yield benchmark: PROGRAM TASKS prints the processor nanoseconds for one yield.
 * The includer defines YIELD, and runs `take_turns` in each task. */
#include "../../capi/tests/c/check.h"

enum { YIELDS = 2000000, WARM_UP = 2 };

static intptr_t tasks, last, turns;
static double began, ended;

static void *take_turns(void *index) {
    intptr_t rounds = YIELDS / tasks;
    for (intptr_t round = -WARM_UP; round < rounds; round++) {
        if (round == 0 && !began) began = seconds_on(CLOCK_THREAD_CPUTIME_ID);
        turns += last != (intptr_t)index;
        last = (intptr_t)index;
        YIELD();
    }
    if (!ended) ended = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    return NULL;
}

static int report(void) {
    /* Every yield went to another task. */
    CHECK(turns == (YIELDS / tasks + WARM_UP) * tasks - 1);
    printf("%f\n", (ended - began) * 1e9 / (YIELDS / tasks * tasks));
    return 0;
}
