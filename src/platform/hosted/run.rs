//! Which scheduler is each thread's.
//!
//! A `Waker` may point into a scheduler long after its run, so they are reused and never freed.

use super::background::with_lock;
use super::unwinding::without_unwinding;
use super::{Supervisor, overflow, resume};
use crate::arch;
use crate::kernel::{Scheduler, scheduler};
use crate::platform::{ALREADY_RUNNING, Port};
use core::cell::Cell;
use core::mem;
#[cfg(shuttle)]
use shuttle::thread_local;
use std::boxed::Box;
use std::sync::Mutex;
#[cfg(not(shuttle))]
use std::thread_local;
use std::vec::Vec;

struct Stopped(Scheduler);

// SAFETY: of a scheduler that is not running, only atomics are written.
unsafe impl Sync for Stopped {}

/// Serves every thread that is in no run, so that a switch need not test for that.
static STOPPED: Stopped = Stopped(Scheduler::new());
static SPARES: Mutex<Vec<&'static Stopped>> = Mutex::new(Vec::new());

// In Rust 1.88 a constant cannot hold a reference to such a static.
thread_local!(static SCHEDULER: Cell<*const Scheduler> = const { Cell::new(&raw const STOPPED.0) });

#[inline(always)]
pub fn this_threads() -> &'static Scheduler {
    // Unlike `get`, this is inlined at opt-level "s".
    let scheduler = SCHEDULER.try_with(Cell::get).unwrap_or(&STOPPED.0);
    // SAFETY: schedulers are never freed.
    unsafe { &*scheduler }
}

/// Panics if this thread is in a run.
pub fn assert_stopped() {
    assert!(scheduler().current().is_none(), "{}", ALREADY_RUNNING);
}

#[inline(always)]
pub fn run_on<T>(port: &dyn Port, body: impl FnOnce() -> T) -> T {
    run_supervised(port, None, body)
}

#[inline(always)]
pub fn run_supervised<T>(
    port: &dyn Port,
    supervisor: Option<&dyn Supervisor>,
    body: impl FnOnce() -> T,
) -> T {
    // SAFETY: nothing unwinds between `begin` and `end`.
    without_unwinding(|| unsafe {
        let spare = begin(port, supervisor);
        let outcome = spare.0.run(body);
        end(spare);
        outcome.unwrap_or_else(|panic| resume(panic))
    })
}

/// Gives this thread a scheduler.
///
/// # Safety
/// `end` is called while the port and the supervisor last.
unsafe fn begin(port: &dyn Port, supervisor: Option<&dyn Supervisor>) -> &'static Stopped {
    assert_stopped();
    overflow::watch_thread();
    // SAFETY: `end` leaves.
    unsafe { arch::enter() };
    let new = || &*Box::leak(Box::new(const { Stopped(Scheduler::new()) }));
    let spare = with_lock(&SPARES, Vec::pop).unwrap_or_else(new);
    let state = &spare.0.platform;
    state.latest.set(port.now());
    state.budget.reset();
    state.sleep.set_waker(Some(port.waker()));
    state.is_forked.set(false);
    // SAFETY: only the lifetimes change, and `end` forgets both.
    unsafe {
        state.port.set(Some(mem::transmute::<&dyn Port, &'static dyn Port>(port)));
        let erase = |it| mem::transmute::<&dyn Supervisor, &'static dyn Supervisor>(it);
        state.supervisor.set(supervisor.map(erase));
    }
    SCHEDULER.with(|current| current.set(&spare.0));
    spare
}

/// # Safety
/// `spare` is from `begin`, and its run is over.
unsafe fn end(spare: &'static Stopped) {
    SCHEDULER.with(|current| current.set(&STOPPED.0));
    let state = &spare.0.platform;
    state.port.set(None);
    state.supervisor.set(None);
    state.sleep.set_waker(None);
    // SAFETY: `begin` has entered.
    unsafe { arch::leave() };
    // The model checker's objects last for one of its executions.
    if !cfg!(shuttle) {
        with_lock(&SPARES, |spares| spares.push(spare));
    }
}
