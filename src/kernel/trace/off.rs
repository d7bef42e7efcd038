//! Without the `trace` feature, nothing is recorded. `on.rs` says what each of these is.

use super::{Priority, Scheduler, Task, WaitReason};

#[allow(dead_code, reason = "only the recorder reads the fields")]
pub enum Event {
    Spawn(&'static str, Priority),
    Run,
    Wait(WaitReason),
    Wake,
    Exit,
}

pub struct Recorder;
pub type Turns = Recorder;

impl Recorder {
    pub const fn new() -> Self {
        Self
    }
}

impl Scheduler {
    #[inline]
    pub(super) fn trace(&self, _task: &Task, _event: Event) {}

    #[inline]
    pub(super) fn end_turn(&self) {}

    #[inline]
    pub(super) fn flush_trace(&self) {}
}
