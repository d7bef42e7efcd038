//! Without the `trace` feature, nothing is recorded. `on.rs` says when each call is made.

use super::{Scheduler, Task};

pub struct Recorder;

impl Recorder {
    pub const fn new() -> Self {
        Self
    }
}

pub struct Turns;

impl Turns {
    pub const fn new() -> Self {
        Self
    }
}

impl Scheduler {
    #[inline(always)]
    pub(super) fn trace_spawn(&self, _task: &Task) {}

    #[inline(always)]
    pub(super) fn trace_run(&self, _task: &Task) {}

    #[inline(always)]
    pub(super) fn trace_wait(&self, _task: &Task) {}

    #[inline(always)]
    pub(super) fn trace_wake(&self, _task: &Task) {}

    #[inline(always)]
    pub(super) fn trace_exit(&self, _task: &Task) {}

    #[inline(always)]
    pub(super) fn trace_flush(&self) {}
}
