//! When to look outside.
//!
//! Nothing interrupts a thread, so the scheduler polls: it reads the clock at every switch. Where
//! switches are so frequent that this would show, it asks for the heartbeat, and makes a budget of
//! switches between readings. The budget shrinks when turns are long.

use super::Outside;
use crate::env::heartbeat;
use crate::sched::Scheduler;
use crate::time::Instant;
use core::cell::Cell;
use core::time::Duration;

const MOST_SWITCHES: u64 = 256;
/// A simulation's budget is also the step of its clock, when tasks never wait.
const MOST_SIMULATED_SWITCHES: u64 = 32;
/// The budget shrinks when it lasts longer than this, in microseconds.
const POLL_INTERVAL: u64 = 50;
/// A scheduler is busy if it reads the clock this often in `BUSY_SPAN`.
const BUSY_READINGS: u8 = 128;
const BUSY_SPAN: Duration = Duration::from_millis(2);

pub struct Budget {
    /// When the budget was filled, unless the thread has slept since; and with how many switches.
    filled_at: Cell<Option<Instant>>,
    allowance: Cell<u64>,
    /// Until then the port has nothing to look for, so a reading of its clock will do for a poll.
    next_poll: Cell<Instant>,
    /// When the heartbeat may stop. It is zero if this run has never asked for one.
    lease_end: Cell<Instant>,
    /// The readings of the clock with no heartbeat, and when that count began.
    readings: Cell<(u8, Instant)>,
    is_simulated: Cell<bool>,
}

impl Budget {
    pub const fn new() -> Self {
        Self {
            filled_at: Cell::new(None),
            allowance: Cell::new(0),
            next_poll: Cell::new(Instant::ZERO),
            lease_end: Cell::new(Instant::ZERO),
            readings: Cell::new((0, Instant::ZERO)),
            is_simulated: Cell::new(false),
        }
    }

    /// For a new run.
    pub fn reset(&self) {
        self.filled_at.set(None);
        self.allowance.set(1);
        self.next_poll.set(Instant::ZERO);
        self.readings.set((0, Instant::ZERO));
        self.is_simulated.set(false);
    }

    /// The time asleep says nothing of how long turns are.
    pub fn note_sleep(&self) {
        self.filled_at.set(None);
    }
}

impl Outside {
    /// Lets the port go without a poll until `time`, unless a timer is due or the thread sleeps.
    pub fn put_off_polls(&self, time: Instant) {
        self.budget.next_poll.set(time);
    }

    pub fn switches_per_poll(&self) -> u64 {
        self.budget.allowance.get()
    }

    /// Says that turns take no time, so that this run needs no heartbeat.
    pub fn note_simulation(&self) {
        self.budget.is_simulated.set(true);
    }
}

impl Scheduler {
    /// Spends one switch, and says whether the caller may make it with no further thought.
    #[inline(always)]
    pub(in crate::sched) fn permits_switch(&self) -> bool {
        self.attention.permits_switch() || self.renew_budget()
    }

    /// Spends one switch, and says whether nothing calls for one.
    #[inline(always)]
    pub fn may_go_on(&self) -> bool {
        self.permits_switch()
    }

    /// Refills the budget without a poll, if that would find nothing.
    #[cold]
    #[inline(never)]
    fn renew_budget(&self) -> bool {
        let due = self.outside.budget.next_poll.get().min(self.alarm.get());
        let is_usual = self.attention.is_merely_spent() && self.ready.is_open();
        if !is_usual || self.outside.is_forked() || self.outside.inbox.has_mail() {
            return false;
        }
        let now = if due == Instant::ZERO { due } else { self.port().now() };
        if now < due {
            self.refill_budget(now);
        }
        now < due
    }

    /// Sizes the next budget by how long the last one took.
    #[inline(always)]
    fn refill_budget(&self, now: Instant) {
        let (latest, budget) = (&self.outside.latest, &self.outside.budget);
        latest.set(now.max(latest.get()));
        let most = match budget.is_simulated.get() {
            true => MOST_SIMULATED_SWITCHES,
            false if now < budget.lease_end.get() || self.earn_lease(now) => MOST_SWITCHES,
            false => 1,
        };
        let mut allowance = budget.allowance.get();
        if let Some(filled_at) = budget.filled_at.replace(Some(now)) {
            allowance = match now.as_micros().saturating_sub(filled_at.as_micros()) {
                0..=POLL_INTERVAL => allowance * 2,
                took => allowance * POLL_INTERVAL / took,
            };
        }
        budget.allowance.set(allowance.clamp(1, most));
        self.attention.refill(budget.allowance.get() as isize);
    }

    /// Counts a reading of the clock, and asks for the heartbeat if they come thick and fast.
    fn earn_lease(&self, now: Instant) -> bool {
        let budget = &self.outside.budget;
        let (count, since) = budget.readings.get();
        budget.readings.set(((count + 1) % BUSY_READINGS, if count == 0 { now } else { since }));
        // SAFETY: `end_lease` is called at the end of the run.
        let start = || unsafe { heartbeat::start(&self.attention.budget) };
        let is_earned = count + 1 == BUSY_READINGS && now < since + BUSY_SPAN && start();
        if is_earned {
            budget.lease_end.set(now + heartbeat::LEASE);
        }
        is_earned
    }

    pub(super) fn end_lease(&self) {
        if self.outside.budget.lease_end.replace(Instant::ZERO) != Instant::ZERO {
            heartbeat::stop(&self.attention.budget);
        }
    }

    pub(in crate::sched) fn poll(&self) {
        let now = self.port().poll();
        if now >= self.alarm.get() {
            self.expire_timers(now);
        }
        self.refill_budget(now);
    }
}
