//! When to look outside.
//!
//! Nothing interrupts a thread, so the scheduler polls: it reads the clock at every switch. Where
//! switches are so frequent that this would show, it asks for the heartbeat, and makes a budget of
//! switches between readings. The budget shrinks when turns are long.

use super::{heartbeat, is_unwinding};
use crate::hint::SHORTCUTS;
use crate::kernel::{Scheduler, scheduler};
use crate::time::Instant;
use core::cell::Cell;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use core::time::Duration;

const MOST_SWITCHES: u64 = 256;
/// The budget shrinks when it lasts longer than this, in microseconds.
const POLL_INTERVAL: u64 = 50;
/// A scheduler is busy if it reads the clock this often in `BUSY_SPAN`.
const BUSY_READINGS: u8 = 128;
const BUSY_SPAN: Duration = Duration::from_millis(2);

/// The part of a budget that other threads write.
#[repr(C)]
pub struct Limit {
    /// The allowance, or zero while the fast path is not allowed.
    switches: AtomicU32,
    must_poll: AtomicBool,
}

impl Limit {
    /// Has the port polled at the next switch.
    #[inline]
    pub fn request_poll(&self) {
        self.must_poll.store(true, Relaxed);
        self.switches.store(0, Relaxed);
    }
}

#[repr(C)]
pub struct Budget {
    /// Switches since the last reading. It is atomic only because threads share the stopped scheduler.
    spent: AtomicU32,
    limit: Limit,
    allowance: Cell<u32>,
    /// When the budget was filled, unless the thread has slept since.
    filled_at: Cell<Option<Instant>>,
    /// Until then the port has nothing to look for, so a reading of its clock will do for a poll.
    pub next_poll: Cell<Instant>,
    /// When the heartbeat may stop.
    lease_end: Cell<Instant>,
    /// The readings of the clock with no heartbeat, and when that count began.
    readings: Cell<(u8, Instant)>,
}

impl Budget {
    pub const fn new() -> Self {
        Self {
            spent: AtomicU32::new(0),
            limit: Limit { switches: AtomicU32::new(0), must_poll: AtomicBool::new(false) },
            allowance: Cell::new(0),
            filled_at: Cell::new(None),
            next_poll: Cell::new(Instant::ZERO),
            lease_end: Cell::new(Instant::ZERO),
            readings: Cell::new((0, Instant::ZERO)),
        }
    }

    /// For a new run.
    pub fn reset(&self) {
        self.spent.store(0, Relaxed);
        self.allowance.set(1);
        self.next_poll.set(Instant::ZERO);
        if self.lease_end.replace(Instant::ZERO) != Instant::ZERO {
            heartbeat::stop(&self.limit);
        }
        self.readings.set((0, Instant::ZERO));
        self.note_sleep();
    }

    pub fn spent(&self) -> u32 {
        self.spent.load(Relaxed)
    }

    /// Counts a switch, and says whether it may take the fast path.
    #[inline(always)]
    pub fn spend(&self) -> bool {
        let spent = self.spent().wrapping_add(1);
        self.spent.store(spent, Relaxed);
        spent < self.limit.switches.load(Relaxed)
    }

    /// Forbids the fast path until `resume`. Any thread may call this. If its call is overwritten,
    /// what it has to say is seen at the end of the budget.
    #[inline]
    pub fn suspend(&self) {
        self.limit.switches.store(0, Relaxed);
    }

    /// Returns whether the port must be polled.
    #[inline]
    pub fn resume(&self) -> bool {
        if !SHORTCUTS {
            // No fast path has counted this switch.
            self.spend();
        }
        self.limit.switches.store(self.allowance.get(), Relaxed);
        self.spent() >= self.allowance.get() || self.limit.must_poll.load(Relaxed)
    }

    #[inline]
    pub fn request_poll(&self) {
        self.limit.request_poll();
    }

    /// The time asleep says nothing of how long turns are.
    pub fn note_sleep(&self) {
        self.filled_at.set(None);
        self.request_poll();
    }

    /// Sizes the next budget by how long the last one took.
    fn next_allowance(&'static self, now: Instant) -> u32 {
        let has_heartbeat = now < self.lease_end.get() || self.earn_lease(now);
        let mut allowance = u64::from(self.allowance.get());
        if let Some(filled_at) = self.filled_at.replace(Some(now)) {
            allowance = match now.as_micros().saturating_sub(filled_at.as_micros()) {
                0..=POLL_INTERVAL => allowance * 2,
                took => allowance * POLL_INTERVAL / took,
            };
        }
        allowance.clamp(1, if has_heartbeat { MOST_SWITCHES } else { 1 }) as u32
    }

    /// Counts a reading of the clock, and asks for the heartbeat if there have been many.
    fn earn_lease(&'static self, now: Instant) -> bool {
        let (count, since) = self.readings.get();
        self.readings.set(((count + 1) % BUSY_READINGS, if count == 0 { now } else { since }));
        let is_busy = count + 1 == BUSY_READINGS && now < since + BUSY_SPAN;
        let is_earned = is_busy && heartbeat::start(&self.limit);
        if is_earned {
            self.lease_end.set(now + heartbeat::LEASE);
        }
        is_earned
    }
}

/// Gives the caller's scheduler a new budget, after a reading of the clock.
#[inline]
pub fn refill(now: Instant) {
    let state = &scheduler().platform;
    let budget = &state.budget;
    state.latest.set(now.max(state.latest.get()));
    budget.allowance.set(match state.supervisor.get() {
        Some(supervisor) => supervisor.switches_per_poll(),
        None => budget.next_allowance(now),
    });
    budget.spent.store(0, Relaxed);
    budget.limit.must_poll.store(false, Relaxed);
    budget.limit.switches.store(budget.allowance.get(), Relaxed);
}

/// Refills a budget that has merely run out, if a poll would find nothing. Returns whether it did.
#[cold]
#[inline(never)]
pub fn renew(scheduler: &Scheduler) -> bool {
    let state = &scheduler.platform;
    let due = state.budget.next_poll.get().min(scheduler.alarm.get());
    let is_suspended = state.budget.limit.switches.load(Relaxed) == 0;
    if is_suspended || due == Instant::ZERO || is_unwinding() || state.sleep.has_mail() {
        return false;
    }
    Some(state.port().now()).filter(|&now| now < due).map(refill).is_some()
}
