//! What is in force for the length of a call: a deadline, a shield, a scope, a task-local value.
//!
//! A task's regions form a chain through its frames, innermost first.

use super::task::{Task, flags};
use super::wait::Waiter;
use crate::error::{Error, Result};
use crate::hint::Usage;
use crate::stack::Stack;
use crate::time::Instant;
use crate::wheel::Timer;
use core::cell::Cell;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

/// Noted by whatever can fail a task's waits: a deadline, a cancellation or a scope.
pub(super) static INTERRUPTIONS: Usage = Usage::new();

#[derive(Clone, Copy)]
pub enum RegionKind<'a> {
    /// Waits fail once this timer is no longer armed.
    Deadline(&'a Waiter),
    /// Waits ignore every outer region, and cancellation.
    Shield,
    /// Waits fail once this is set.
    Scope {
        failed: &'a Cell<bool>,
    },
    Local {
        key: *const (),
        value: *const (),
    },
}

pub struct Region<'a> {
    outer: *mut Region<'static>,
    kind: RegionKind<'a>,
}

/// Closes a region, also on a panic.
struct Exit<'a> {
    task: &'a Task,
    outer: *mut Region<'static>,
}

impl Drop for Exit<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.task.region.store(self.outer, Relaxed);
    }
}

impl Task {
    /// Runs `action` inside a region. The caller must be this task.
    #[inline(always)]
    pub fn within<T>(&self, kind: RegionKind<'_>, action: impl FnOnce() -> T) -> T {
        let outer = self.region.load(Relaxed);
        let region = Region { outer, kind };
        let _exit = Exit { task: self, outer };
        self.region.store(ptr::from_ref(&region).cast_mut().cast(), Relaxed);
        action()
    }

    /// Innermost first. Each is good until the task leaves it.
    #[inline(always)]
    pub fn regions(&self) -> impl Iterator<Item = RegionKind<'_>> {
        let mut next = self.region.load(Relaxed);
        core::iter::from_fn(move || {
            // SAFETY: a region is in the chain only while its frame lives.
            let region = unsafe { next.as_ref() }?;
            next = region.outer;
            Some(region.kind)
        })
    }

    /// Whether the innermost region was opened on `stack`. Any context may ask.
    #[inline(always)]
    pub fn has_region_on(&self, stack: Stack) -> bool {
        stack.contains(self.region.load(Relaxed).addr())
    }

    /// The regions that reach the task's waits: those inside its innermost shield.
    #[inline(always)]
    fn regions_in_force(&self) -> impl Iterator<Item = RegionKind<'_>> {
        self.regions().take_while(|region| !matches!(region, RegionKind::Shield))
    }

    /// The earliest deadline in force.
    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        let deadline = |region| match region {
            RegionKind::Deadline(timer) => Some(timer.deadline()),
            _ => None,
        };
        self.regions_in_force().filter_map(deadline).min()
    }

    /// Fails if an interruption is in force, which the caller must then deliver.
    #[inline(always)]
    pub fn check_interruption(&self) -> Result<()> {
        let is_flagged = INTERRUPTIONS.is_possible() && self.flags.get() != 0;
        if is_flagged { self.find_interruption() } else { Ok(()) }
    }

    /// A cancellation counts for more than a deadline, since it outlasts the `timeout`.
    #[cold]
    fn find_interruption(&self) -> Result<()> {
        let (mut is_cancelled, mut is_late) = (self.has(flags::CANCELLED), false);
        let mut has_failed = false;
        for region in self.regions() {
            match region {
                RegionKind::Shield => {
                    is_cancelled = false;
                    break;
                }
                RegionKind::Deadline(timer) => is_late |= !timer.is_linked(),
                RegionKind::Scope { failed } => has_failed |= failed.get(),
                RegionKind::Local { .. } => {}
            }
        }
        if is_cancelled || has_failed {
            return Err(Error::Cancelled);
        }
        if is_late { Err(Error::TimedOut) } else { Ok(()) }
    }

    pub(super) fn is_shielded(&self) -> bool {
        self.regions().any(|region| matches!(region, RegionKind::Shield))
    }

    /// Notes whether any region has tripped: call it when one does, and when one that had has closed.
    pub fn review_regions(&self) {
        INTERRUPTIONS.note();
        self.overdue_calls.set(0);
        let has_tripped = |region| match region {
            RegionKind::Deadline(timer) => !timer.is_linked(),
            RegionKind::Scope { failed } => failed.get(),
            _ => false,
        };
        self.set_flag(flags::REGION_TRIPPED, self.regions().any(has_tripped));
    }
}
