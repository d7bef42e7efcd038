//! A thread that ends the budgets of busy schedulers every millisecond.
//!
//! Reading the clock costs more than a switch, so a busy scheduler makes many switches between
//! readings. If its turns suddenly grow long, only another thread can tell it in time.

use super::{Lock, background};
use core::cell::RefCell;
use core::ptr;
use core::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use core::time::Duration;
use std::vec::Vec;

const PERIOD: Duration = Duration::from_millis(1);
/// How long a request is good for.
pub const LEASE: Duration = Duration::from_millis(32);
/// Enough to outlast a lease, so that a scheduler that stays busy keeps the same thread.
const BEATS: u32 = 40;

struct Request {
    budget: *const AtomicIsize,
    beats_left: u32,
}

// SAFETY: the budget is atomic, and `stop` is called before it goes.
unsafe impl Send for Request {}

struct State {
    /// The `generation` in which the thread is running, or zero.
    running_in: usize,
    requests: Vec<Request>,
}

static STATE: Lock<RefCell<State>> =
    Lock::new(RefCell::new(State { running_in: 0, requests: Vec::new() }));

fn with_state<T>(action: impl FnOnce(&mut State) -> T) -> T {
    background::without_fork(|| STATE.with(|state| action(&mut state.borrow_mut())))
}

/// Has `budget` set far below zero every millisecond, for `LEASE`. Returns false if there is no thread.
///
/// # Safety
///
/// `stop` is called before `budget` moves or is freed.
pub unsafe fn start(budget: &AtomicIsize) -> bool {
    with_state(|state| {
        if state.running_in != background::generation() {
            state.requests.clear();
            if background::spawn("cokern-beat", beat).is_err() {
                return false;
            }
            state.running_in = background::generation();
        }
        state.requests.retain(|request| !ptr::eq(request.budget, budget));
        state.requests.push(Request { budget, beats_left: BEATS });
        true
    })
}

pub fn stop(budget: &AtomicIsize) {
    with_state(|state| state.requests.retain(|request| !ptr::eq(request.budget, budget)));
}

fn beat() {
    let beat_once = |state: &mut State| {
        state.requests.retain_mut(|request| {
            // SAFETY: `stop` has not been called for it.
            unsafe { &*request.budget }.store(isize::MIN / 2, Relaxed);
            request.beats_left -= 1;
            request.beats_left > 0
        });
        if state.requests.is_empty() {
            state.running_in = 0;
        }
        state.running_in != 0
    };
    std::thread::sleep(PERIOD);
    while with_state(beat_once) {
        std::thread::sleep(PERIOD);
    }
}
