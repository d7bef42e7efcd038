//! A thread that ends the budgets of busy schedulers every millisecond.
//!
//! Reading the clock costs more than a switch, so a busy scheduler makes many switches between
//! readings. If its turns suddenly grow long, only another thread can tell it in time.

use super::background::{self, with_lock};
use super::budget::Limit;
use core::ptr;
use core::time::Duration;
use std::sync::Mutex;
use std::vec::Vec;

const PERIOD: Duration = Duration::from_millis(1);
/// How long a request is good for.
pub const LEASE: Duration = Duration::from_millis(32);
/// Enough to outlast a lease, so that a scheduler that stays busy keeps the same thread.
const BEATS: u32 = 40;

struct State {
    /// The `generation` in which the thread is running, or zero.
    running_in: usize,
    /// With the beats that each has left.
    requests: Vec<(&'static Limit, u32)>,
}

static STATE: Mutex<State> = Mutex::new(State { running_in: 0, requests: Vec::new() });

/// Has a poll requested every millisecond, for `LEASE`. Returns false if there is no thread.
pub fn start(limit: &'static Limit) -> bool {
    with_lock(&STATE, |state| {
        if state.running_in != background::generation() {
            state.requests.clear();
            if background::spawn("cokern-beat", beat).is_err() {
                return false;
            }
            state.running_in = background::generation();
        }
        state.requests.retain(|&(other, _)| !ptr::eq(other, limit));
        state.requests.push((limit, BEATS));
        true
    })
}

/// Ends the beats for `limit`, which would disturb a simulation that reuses its scheduler.
pub fn stop(limit: &Limit) {
    with_lock(&STATE, |state| state.requests.retain(|&(other, _)| !ptr::eq(other, limit)));
}

fn beat() {
    let beat_once = |state: &mut State| {
        state.requests.retain_mut(|(limit, beats_left)| {
            limit.request_poll();
            *beats_left -= 1;
            *beats_left > 0
        });
        if state.requests.is_empty() {
            state.running_in = 0;
        }
        state.running_in != 0
    };
    std::thread::sleep(PERIOD);
    while with_lock(&STATE, beat_once) {
        std::thread::sleep(PERIOD);
    }
}
