//! The kernel's tests that run on every target.
//!
//! A runner calls each of [`TESTS`] as the first task of a run of its own; a panic is a failure.
//! They use at most four stacks, and hold however slowly the machine runs. `COKERN_SUITE_STACK`
//! sets the size of those stacks at build time.
#![no_std]
#![allow(clippy::unit_arg, reason = "`Ok(step())` keeps a short task on one line")]

use cokern::{Duration, Result};
use core::cell::{Cell, RefCell};

/// What a test needs from the machine.
pub trait Board {
    /// Calls `handler` once, from an interrupt, after about `delay`.
    fn interrupt_after(&self, delay: Duration, handler: fn());
}

/// One test.
pub struct Test {
    /// The promise that it checks.
    pub name: &'static str,
    /// Panics if the promise is broken.
    pub run: fn(&dyn Board),
}

/// Lists the tests. Each must leave every stack back in the pool.
macro_rules! suite {
    ($($module:ident: [$($test:ident),+ $(,)?])+) => {
        $(mod $module;)+

        /// Every test.
        pub static TESTS: &[Test] = &[$($(Test {
            name: concat!(stringify!($module), "::", stringify!($test)),
            run: |board| check($module::$test, board),
        },)+)+];
    };
}

suite! {
    tasks: [
        a_spawned_task_waits_its_turn_and_returns_its_result,
        yielding_tasks_take_turns,
        a_higher_priority_runs_first,
        a_task_can_start_at_once,
        a_priority_can_be_changed_in_any_state,
        woken_tasks_go_to_the_back_or_first,
        tasks_woken_first_do_not_starve_the_rest,
        a_task_has_an_id_a_name_a_state_and_a_birth,
        an_empty_pool_is_an_error_and_reserve_waits,
        an_oversized_closure_or_result_is_an_error,
        an_over_aligned_closure_and_result_are_aligned,
        a_result_is_dropped_once_whoever_owns_it,
        live_values_survive_switches,
        a_pool_can_be_made_from_given_memory,
        task_locals_belong_to_one_task_and_may_block_in_drop,
    ]
    time: [
        sleepers_wake_in_order_and_never_early,
        equal_deadlines_wake_in_the_order_armed,
        zero_tiny_and_enormous_durations_work,
        busy_tasks_do_not_hold_up_timers,
        a_ticker_does_not_drift_and_counts_missed_ticks,
        the_earliest_of_nested_deadlines_holds,
        a_shield_holds_off_deadlines_and_cancellation,
        cancellation_is_sticky_and_still_yields,
    ]
    scopes: [
        children_borrow_and_are_awaited,
        a_childs_error_cancels_the_rest_and_the_body,
        the_bodys_error_cancels_the_children,
        a_scopes_own_cancellation_is_not_an_error,
        one_child_can_be_cancelled,
        a_real_error_after_cancellation_is_kept,
        a_cancellation_from_outside_hides_no_real_error,
        a_parents_deadline_or_cancellation_reaches_its_children,
    ]
    locks: [
        a_mutex_serves_waiters_by_priority_then_arrival,
        a_priority_is_inherited_along_a_chain,
        a_waiter_that_inherits_does_not_disorder_its_queue,
        an_inherited_priority_ends_with_its_waiter,
        a_holder_keeps_only_the_priority_that_is_still_waited_for,
        a_guard_that_outlives_its_task_harms_no_other,
        readers_share_and_a_waiting_writer_holds_off_new_ones,
        a_writer_that_gives_up_lets_readers_in,
        neither_readers_nor_writers_starve_the_other_kind,
        event_flags_wake_those_they_satisfy,
        event_flags_work_in_a_select,
        a_changed_priority_reaches_a_mutexs_queue_and_holder,
        a_barrier_does_not_count_one_who_left,
        a_deadlock_fails_the_waits_and_spares_the_joins,
    ]
    channels: [
        values_arrive_in_order_at_any_capacity,
        closing_hands_values_back_and_lets_receivers_drain,
        exactly_one_arm_of_a_select_takes_effect,
        a_ready_arm_does_not_starve_the_others,
        ready_arms_get_equal_shares_beside_idle_ones,
        arms_that_wake_together_get_equal_shares,
        select_waits_for_joins_and_deadlines,
    ]
    interruptions: [
        semaphore_acquire, mutex_lock, rwlock_read, rwlock_write, condvar_wait, event_flags_take,
        barrier_wait, channel_send, channel_recv, select_arms, join, reserve, signal_wait,
        remote_send, remote_recv, future,
    ]
    remote: [
        an_interrupt_wakes_an_idle_scheduler,
        an_interrupt_reaches_a_task_among_busy_ones,
        no_message_from_an_interrupt_is_lost,
        closing_a_remote_channel_wakes_every_waiter,
        remote_waiters_are_served_by_priority_then_arrival,
        a_woken_task_that_cannot_run_holds_up_no_other,
        a_raise_that_its_waiter_does_not_take_is_kept,
        raises_of_several_signals_each_wake_one_waiter,
        a_future_is_woken_by_an_interrupt_and_its_waker_outlives_it,
        a_future_that_wakes_itself_can_time_out,
        a_source_that_is_always_ready_starves_nothing,
        a_cancelled_task_can_drain_a_channel_but_not_for_ever,
    ]
    coroutines: [
        values_go_both_ways,
        generators_nest_and_borrow,
        dropping_a_coroutine_runs_its_destructors,
        a_body_may_block_and_time_out,
    ]
    model: [random_task_trees_end_cleanly, random_programs_lose_nothing]
}

pub use model::{messaging_program, task_tree};

const STACK_COUNT: usize = 4;
const STACK_SIZE: usize = match option_env!("COKERN_SUITE_STACK") {
    None if usize::BITS == 64 => 64 * 1024,
    None => 12 * 1024,
    Some(text) => match usize::from_str_radix(text, 10) {
        Ok(size) => size,
        Err(_) => panic!("COKERN_SUITE_STACK must be a decimal number of bytes"),
    },
};

cokern::stack_pool!(STACKS, count = STACK_COUNT, size = STACK_SIZE);

#[inline(never)]
fn check(test: fn(&dyn Board) -> Result<()>, board: &dyn Board) {
    assert_eq!(test(board), Ok(()));
    assert_eq!(STACKS.available(), STACK_COUNT, "a stack did not come back");
}

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Longer than any test.
const FOR_EVER: Duration = Duration::from_secs(3600);

/// Notes the order in which things happen.
struct Log(RefCell<[u8; 24]>, Cell<usize>);

impl Log {
    fn new() -> Self {
        Self(RefCell::new([0; 24]), Cell::new(0))
    }

    fn note(&self, letter: char) {
        self.0.borrow_mut()[self.1.replace(self.1.get() + 1)] = letter as u8;
    }

    /// Checks the log, and empties it.
    #[track_caller]
    fn expect(&self, expected: &str) {
        assert_eq!(core::str::from_utf8(&self.0.borrow()[..self.1.take()]), Ok(expected));
    }
}

/// Calls a closure when it is dropped.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// A count that `'static` closures and interrupts can share. One context writes it at a time.
struct Counter(core::sync::atomic::AtomicU32);

impl Counter {
    const fn new() -> Self {
        Self(core::sync::atomic::AtomicU32::new(0))
    }

    fn get(&self) -> u32 {
        self.0.load(core::sync::atomic::Ordering::SeqCst)
    }

    fn set(&self, value: u32) {
        self.0.store(value, core::sync::atomic::Ordering::SeqCst);
    }

    fn add_one(&self) {
        self.set(self.get() + 1);
    }
}

/// Starts a child that runs up to its first wait before this returns.
fn start<'scope>(
    tasks: &'scope cokern::Scope<'scope, '_>,
    priority: cokern::Priority,
    body: impl FnOnce() -> Result<()> + 'scope,
) -> Result<()> {
    STACKS.try_reserve()?.priority(priority).at_once().spawn_scoped(tasks, body)
}
