//! Waiting for a child process.

use super::{Interest, Watch};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::process::{Child, ExitStatus};

/// Like [`Child::wait`], but parks the task, and holds no thread. It needs Linux 5.3.
///
/// If the wait is interrupted, the child runs on, and can be killed or waited for again.
///
/// ```
/// use cokern::{Duration, io::wait_for_child, timeout};
///
/// let mut child = std::process::Command::new("sleep").arg("60").spawn()?;
/// let status = cokern::run(|| {
///     timeout(Duration::from_millis(10), || wait_for_child(&mut child)).or_else(|_| {
///         child.kill()?;
///         wait_for_child(&mut child)
///     })
/// })?;
/// assert!(!status.success());
/// # std::io::Result::Ok(())
/// ```
pub fn wait_for_child(child: &mut Child) -> io::Result<ExitStatus> {
    // As std does, so that a child that reads to the end of its input is not waited for in vain.
    drop(child.stdin.take());
    // Once it has been reaped, its id may be another process's.
    if let Some(status) = child.try_wait()? {
        return Ok(status);
    }
    let process = pidfd_open(Pid::from_child(child), PidfdFlags::empty())?;
    let reap = || child.try_wait()?.ok_or(ErrorKind::WouldBlock.into());
    Watch::new(process.as_fd()).perform(Interest::Read, || None, reap)
}
