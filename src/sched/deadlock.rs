//! What happens when no task can ever run again.

use super::Scheduler;
use super::task::Task;
use super::wait::WaitReason;
use crate::env::report;
use crate::error::Error;

fn reason_of(task: &Task) -> Option<WaitReason> {
    task.waiter()?.reason()
}

fn waits_for_tasks(task: &Task) -> bool {
    matches!(reason_of(task), Some(WaitReason::Join | WaitReason::Children))
}

impl Scheduler {
    /// Reports every task, and fails their waits.
    ///
    /// Joins are spared while anything else can fail, so that they return their tasks' results.
    #[cold]
    pub fn break_deadlock(&self) {
        // SAFETY: no task runs meanwhile.
        let tasks = || unsafe { self.tasks() };
        if cfg!(any(feature = "std", feature = "defmt")) {
            report!("cokern: deadlock, no task can run again");
            for task in tasks() {
                if let Some(reason) = reason_of(task) {
                    report!("  task {} {:?} waits for {}", task.id.get(), task.name.get(), reason);
                }
            }
        }
        let mut spares_joins = true;
        loop {
            for task in tasks() {
                if !(spares_joins && waits_for_tasks(task)) {
                    self.interrupt(task, Error::Deadlock);
                }
            }
            if !(core::mem::take(&mut spares_joins) && self.ready.is_empty()) {
                return;
            }
        }
    }
}
