//! A descriptor's readiness, as an event for `select!`.

use super::Interest;
use super::watch::{RETRY_INTERVAL, Watch, poll_flags};
use crate::kernel::{Timer, Waiter};
use crate::platform::linux::reactor::{self, Counts, Entry};
use crate::select::{Event, Source};
use crate::time::Instant;
use core::cell::{Cell, UnsafeCell};
use rustix::io::Errno;
use std::io;
use std::os::fd::AsRawFd;

struct Readiness<'fd> {
    watch: Watch<'fd>,
    interest: Interest,
    failure: Cell<Option<Errno>>,
    counts: Counts,
    /// For a port with no epoll.
    retry: UnsafeCell<Timer>,
}

impl<'fd> Watch<'fd> {
    /// The event of the descriptor being ready, for [`select!`](crate::select!). Unless another
    /// task is quicker, the next call of that kind does not wait.
    pub fn on_ready(self, interest: Interest) -> impl Event<Output = io::Result<()>> + 'fd {
        Readiness {
            watch: self,
            interest,
            failure: Cell::new(None),
            counts: Counts::default(),
            retry: Timer::new(Instant::MAX).into(),
        }
    }
}

impl Readiness<'_> {
    fn entry(&self) -> Option<&Entry> {
        reactor::current()?.entry(self.watch.descriptor.as_raw_fd())
    }

    /// Asks the kernel, since what epoll reported may have been used up.
    fn check(&self) -> Result<bool, Errno> {
        let Watch { descriptor, key } = self.watch;
        let is_ready = reactor::is_ready(descriptor, poll_flags(self.interest))?;
        if !is_ready && let Some(reactor) = reactor::current() {
            reactor.register(descriptor, key.0)?;
        }
        Ok(is_ready)
    }
}

// SAFETY: links the waiter into the descriptor's queue, or else to the timer.
unsafe impl Source for Readiness<'_> {
    const IS_OUTSIDE: bool = true;

    fn backlog(&self) -> usize {
        (self.check() == Ok(true)).into()
    }

    fn attempt(&self) -> bool {
        if self.failure.get() == Some(Errno::BADF) {
            return true;
        }
        let outcome = self.check();
        self.failure.set(outcome.err());
        outcome != Ok(false)
    }

    unsafe fn enlist(&self, waiter: &Waiter) {
        reactor::current().inspect(|reactor| reactor.count_wait(1));
        // SAFETY: as the caller promises. Between waits, nothing refers to the timer.
        unsafe {
            match self.entry() {
                Some(entry) => entry.enlist(self.interest, waiter, &self.counts),
                None => {
                    self.retry.get().write(Timer::new(Instant::now() + RETRY_INTERVAL));
                    (*self.retry.get()).enlist(waiter);
                }
            }
        }
    }

    unsafe fn settle(&self, has_won: bool) -> bool {
        reactor::current().inspect(|reactor| reactor.count_wait(-1));
        if let Some(entry) = self.entry() {
            if entry.was_closed_since(&self.counts) {
                self.failure.set(Some(Errno::BADF));
                return has_won;
            } else if has_won {
                entry.pass_on(self.watch.descriptor, self.interest);
            }
        }
        has_won && self.attempt()
    }
}

impl Event for Readiness<'_> {
    type Output = io::Result<()>;

    fn output(self) -> io::Result<()> {
        self.failure.get().map_or(Ok(()), |failure| Err(failure.into()))
    }
}
