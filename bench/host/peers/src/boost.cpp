// Boost.Fiber: the default round-robin scheduler, pooled stacks without guard pages, linked statically.
#include <boost/fiber/all.hpp>

#include <array>
#include <cstdint>
#include <cstdio>
#include <string_view>
#include <vector>

extern "C" {
extern uint64_t TICKS;
uint64_t next_batch();
uint64_t far_microseconds();
uint64_t near_microseconds(size_t waiters);
[[noreturn]] void finish();
}

namespace {
namespace fibers = boost::fibers;
using boost::this_fiber::sleep_for;
using boost::this_fiber::yield;
using std::chrono::microseconds;

// As in the harness.
constexpr size_t BURST = 16, FAN_OUT = 10, PENDING_TIMERS = 100;
constexpr microseconds NAP{100}, FAR{3'600'000'000};

void check(bool holds) {
    if (!holds) {
        std::fputs("a workload's check failed\n", stderr);
        std::abort();
    }
}

// The measured loop. It ends the process, so that nothing is destroyed under the other fibers.
template <class Body> [[noreturn]] void rounds(Body body) {
    uint64_t round = 0;
    while (uint64_t batch = next_batch())
        for (uint64_t end = round + batch; round < end; ++round) body(round);
    finish();
}

template <class Body> fibers::fiber spawn(Body body) {
    static fibers::pooled_fixedsize_stack stacks(16 * 1024, 32, 32);
    return fibers::fiber(std::allocator_arg, stacks, body);
}

template <class Step> void repeat(Step step) {
    spawn([=]() mutable { for (;;) step(); }).detach();
}

// Boost's ring is a power of two with one slot unused, so this holds at least N messages.
template <size_t N> struct Channel : fibers::buffered_channel<uint64_t> {
    Channel() : buffered_channel(2 * N) {}
};

template <int KIND> void mark() { asm volatile("/* %c0 */" ::"i"(KIND)); }

template <int KIND, int DEPTH = 8, class Body> [[gnu::noipa]] uint64_t deep(Body body) {
    uint64_t value;
    if constexpr (DEPTH == 1) value = body();
    else value = deep<KIND, DEPTH - 1>(body);
    mark<KIND>();
    return value;
}

// Calls `body` with one of eight constants, so that fibers run different machine code.
template <int KIND = 0, class Body> void with_kind(size_t index, Body body) {
    if (index % 8 == KIND) body(std::integral_constant<int, KIND>());
    else if constexpr (KIND < 7) with_kind<KIND + 1>(index, body);
}

void add_sleepers(size_t count) {
    while (count--) spawn([] { sleep_for(microseconds(far_microseconds())); }).detach();
    yield();
}

void yielding(size_t tasks, size_t kinds) {
    for (size_t index = 1; index < tasks; ++index)
        with_kind(index % kinds, [](auto kind) { repeat([] { ++TICKS, yield(), mark<decltype(kind)::value>(); }); });
    rounds([](auto) { ++TICKS, yield(); });
}

void yield_deep() {
    auto step = [] { ++TICKS, deep<0>([] { return yield(), 0; }); };
    repeat(step);
    rounds([&](auto) { step(); });
}

void spawn_join() {
    rounds([](uint64_t round) {
        uint64_t result = 0;
        spawn([&] { result = round; }).join();
        check(result == round), ++TICKS;
    });
}

template <bool TIMED> void ping_pong() {
    Channel<1> ping, pong;
    repeat([&] { pong.push(ping.value_pop() + 1); });
    rounds([&](uint64_t round) {
        uint64_t reply = 0;
        ping.push(round);
        TIMED ? pong.pop_wait_for(reply, FAR) : pong.pop(reply);
        check(reply == round + 1), ++TICKS;
    });
}

void stream() {
    Channel<64> channel;
    repeat([&, message = uint64_t(0)]() mutable { channel.push(message++); });
    rounds([&](uint64_t round) { check(channel.value_pop() == round), ++TICKS; });
}

void mutex() {
    fibers::mutex mutex;
    rounds([&](auto) { mutex.lock(), ++TICKS, mutex.unlock(); });
}

void hand_off() {
    fibers::mutex mutex;
    int owner = 0;
    auto turn = [&](int me) {
        mutex.lock();
        check(std::exchange(owner, me) != me), ++TICKS;
        yield();
        mutex.unlock();
        // An unfair mutex changes hands only if its last owner stands back.
        while (owner == me) yield();
    };
    repeat([&] { turn(1); });
    rounds([&](auto) { turn(2); });
}

void resident(size_t tasks) {
    Channel<1> silent;
    rounds([&](auto) {
        for (size_t index = 0; index < tasks; ++index) repeat([&] { ++TICKS, silent.value_pop(); });
        yield();
    });
}

void pipeline(size_t stages) {
    std::vector<Channel<4>> links(stages + 1);
    for (auto *link = &links.front(); link != &links.back(); ++link)
        repeat([link] { link[1].push(link->value_pop() + 1), ++TICKS; });
    rounds([&](auto) {
        for (size_t message = 0; message < BURST; ++message) links.front().push(message);
        for (size_t message = 0; message < BURST; ++message) check(links.back().value_pop() == message + stages);
    });
}

fibers::fiber subtree(size_t leaves, size_t *total) {
    return spawn([=] {
        ++TICKS;
        if (leaves == 1) return void(++*total);
        std::array<fibers::fiber, FAN_OUT> children;
        for (auto &child : children) child = subtree(leaves / FAN_OUT, total);
        for (auto &child : children) child.join();
    });
}

void tree(size_t leaves) {
    rounds([=](auto) {
        size_t total = 0;
        subtree(leaves, &total).join();
        check(total == leaves);
    });
}

void lock_timeouts(size_t waiters) {
    fibers::timed_mutex mutex;
    mutex.lock();
    for (size_t index = 0; index < waiters; ++index)
        repeat([&] { check(!mutex.try_lock_for(microseconds(near_microseconds(waiters)))), ++TICKS; });
    rounds([&](auto) {
        for (uint64_t goal = TICKS + 2 * waiters; TICKS < goal;) sleep_for(microseconds(1000));
    });
}

void timer_churn(size_t tasks) {
    std::vector<Channel<1>> channels(tasks);
    for (auto &channel : channels)
        repeat([&channel, round = uint64_t(0)]() mutable {
            uint64_t message = -1;
            channel.pop_wait_for(message, microseconds(far_microseconds()));
            check(message == round++), ++TICKS;
        });
    rounds([&](uint64_t round) {
        for (auto &channel : channels) channel.push(round);
        while (TICKS < (round + 1) * tasks) yield();
    });
}

void block_deep(size_t tasks) {
    std::vector<Channel<1>> links(tasks);
    for (size_t index = 1; index < tasks; ++index)
        with_kind(index, [link = &links[index - 1]](auto kind) {
            repeat([link] { link[1].push(deep<decltype(kind)::value>([link] { return link->value_pop(); }) + 1), ++TICKS; });
        });
    rounds([&](auto) {
        links.front().push(1);
        check(deep<0>([&] { return links.back().value_pop(); }) == tasks), ++TICKS;
    });
}
} // namespace

extern "C" void run_row(const char *name, size_t load) {
    std::string_view row = name;
    if (row == "yield") yielding(load, 1);
    if (row == "yield_mixed") yielding(load, 8);
    if (row == "yield_timers") add_sleepers(PENDING_TIMERS), yielding(load, 1);
    if (row == "yield_deep") yield_deep();
    if (row == "spawn_join") spawn_join();
    if (row == "ping_pong") ping_pong<false>();
    if (row == "timed_receive") add_sleepers(load), ping_pong<true>();
    if (row == "stream") stream();
    if (row == "mutex") mutex();
    if (row == "hand_off") hand_off();
    if (row == "lateness") rounds([](auto) { sleep_for(NAP), ++TICKS; });
    if (row == "resident") resident(load);
    if (row == "pipeline") pipeline(load);
    if (row == "tree") tree(load);
    if (row == "lock_timeouts") lock_timeouts(load);
    if (row == "timer_churn") timer_churn(load);
    if (row == "block_deep") block_deep(load);
}
