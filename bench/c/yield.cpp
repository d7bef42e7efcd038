// Boost.Fiber: its default scheduler, and small pooled stacks without guard pages.
#include <boost/fiber/all.hpp>
#include <vector>

#define YIELD boost::this_fiber::yield
#include "yield.h"

int main(int count, char **arguments) {
    CHECK(count == 2);
    tasks = atoi(arguments[1]);
    boost::fibers::pooled_fixedsize_stack stacks(16 * 1024);
    std::vector<boost::fibers::fiber> fibers;
    for (intptr_t index = 0; index < tasks; index++)
        fibers.emplace_back(std::allocator_arg, stacks, take_turns, reinterpret_cast<void *>(index));
    for (auto &fiber : fibers) fiber.join();
    return report();
}
