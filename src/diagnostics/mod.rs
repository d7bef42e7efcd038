//! Looking at tasks, and printing.

mod debug;
mod tasks;
mod text;

pub use tasks::{TaskInfo, TaskState, Tasks, current, tasks};
