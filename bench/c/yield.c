#define YIELD co_yield
#include "yield.h"

int main(int count, char **arguments) {
    CHECK(count == 2);
    run_copies(take_turns, tasks = atoi(arguments[1]));
    return report();
}
