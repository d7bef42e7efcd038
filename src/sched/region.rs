//! What is in force for the length of a call: a deadline, a shield, a scope, a task-local value.
//!
//! A task's regions form a chain through its frames, innermost first.

use super::task::{Task, flags};
use super::wait::Waiter;
use crate::error::{Error, Result};
use crate::stack::Stack;
use core::cell::Cell;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy)]
pub enum RegionKind<'a> {
    /// Waits arm this timer. It is not after the deadline of any outer region.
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
    was_timed: bool,
}

impl Drop for Exit<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.task.region.store(self.outer, Relaxed);
        self.task.set_flag(flags::TIMED, self.was_timed);
    }
}

impl Task {
    /// Runs `action` inside a region. The caller must be this task.
    #[inline(always)]
    pub fn within<T>(&self, kind: RegionKind<'_>, action: impl FnOnce() -> T) -> T {
        let outer = self.region.load(Relaxed);
        let region = Region { outer, kind };
        let _exit = Exit { task: self, outer, was_timed: self.has(flags::TIMED) };
        match kind {
            RegionKind::Deadline(_) => self.set_flag(flags::TIMED, true),
            RegionKind::Shield => self.set_flag(flags::TIMED, false),
            _ => {}
        }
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

    /// The timer of the deadline that is in force.
    #[cfg_attr(not(tiny), inline(always))]
    pub fn deadline_timer(&self) -> Option<&Waiter> {
        if !self.has(flags::TIMED) {
            return None;
        }
        self.regions().find_map(|region| match region {
            RegionKind::Deadline(timer) => Some(timer),
            _ => None,
        })
    }

    /// Fails if a cancellation is in force, which the caller must then deliver.
    #[inline(always)]
    pub fn check_cancellation(&self) -> Result<()> {
        if self.has(flags::CANCELLED | flags::SCOPE_FAILED) && self.is_exposed() {
            self.set_flag(flags::SAW_CANCELLATION, true);
            return Err(Error::Cancelled);
        }
        Ok(())
    }

    #[cold]
    fn is_exposed(&self) -> bool {
        for region in self.regions() {
            match region {
                RegionKind::Shield => return false,
                RegionKind::Scope { failed } if failed.get() => return true,
                _ => {}
            }
        }
        self.has(flags::CANCELLED)
    }

    pub(super) fn is_shielded(&self) -> bool {
        self.regions().any(|region| matches!(region, RegionKind::Shield))
    }

    /// Notes whether any open scope has failed: call it when one fails, and when one has closed.
    pub fn review_scopes(&self) {
        let failed = |region| matches!(region, RegionKind::Scope { failed } if failed.get());
        self.set_flag(flags::SCOPE_FAILED, self.regions().any(failed));
    }
}
