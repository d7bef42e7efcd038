//! What a thread knows of the descriptors that its tasks have used.
//!
//! It is only a cache of what the kernel would say. No flag of a descriptor is changed for the
//! hooks' sake, so other threads, other processes and unhooked calls see it as the program left it.

mod facts;

mod changes;

mod doorbell;

pub use changes::{note_fork, note_new_settings};
pub use facts::{Kind, Settings, option};

use crate::cleanup::Cleanup;
use crate::task::{Outcome, thread};
use crate::time_limit::TimeLimit;
use changes::{Lifetime, Revision};
use cokern::io::{Interest, Watch, wait_for_any};
use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;

pub struct Descriptor {
    pub number: c_int,
    pub kind: Kind,
    pub inode: u64,
    lifetime: Lifetime,
    settings: Cell<Option<(Revision, Settings)>>,
    watch: Watch<'static>,
    /// How many of this thread's tasks wait for it.
    waiters: Cell<u32>,
    /// The last read emptied it, so the next may wait without trying first.
    is_drained: Cell<bool>,
}

thread_local! {
    static TABLE: ManuallyDrop<RefCell<Vec<Option<Rc<Descriptor>>>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// Visits the table's place for `number`. `None` if the allocator calls while the table grows.
#[inline]
fn with_place<T>(number: c_int, visit: impl FnOnce(&mut Option<Rc<Descriptor>>) -> T) -> Option<T> {
    static CLEANUP: Cleanup = Cleanup::new(|| drop(TABLE.with(|table| table.take())));
    let index = usize::try_from(number).ok()?;
    TABLE.with(|table| {
        let mut table = table.try_borrow_mut().ok()?;
        if table.len() <= index {
            CLEANUP.arm();
            table.resize(index + 1, None);
        }
        Some(visit(&mut table[index]))
    })
}

/// Drops what is known of `number`, which is about to be closed or belongs to another file by now.
/// Its waiters get `EBADF`.
pub fn forget(number: c_int) {
    if !Lifetime::end(number) {
        return;
    }
    let may_touch_table = cokern::current().is_some() && !thread().is_in_handler();
    let known = may_touch_table.then(|| with_place(number, Option::take)).flatten().flatten();
    let woken = known.map_or(0, |descriptor| {
        descriptor.watch.close();
        descriptor.waiters.get()
    });
    doorbell::note_closed(number, woken);
}

/// Parks until one of the descriptors may be ready or is closed. The caller has just found each
/// of them not ready.
pub fn wait_for_news<D: Deref<Target = Descriptor>>(
    waits: &[(D, Interest)],
    time_limit: &mut TimeLimit,
) -> Outcome<()> {
    let count = |change: i32| {
        for (descriptor, _) in waits {
            descriptor.waiters.set(descriptor.waiters.get().wrapping_add_signed(change));
            doorbell::waiters(descriptor.number).fetch_add(change as u32, SeqCst);
        }
    };
    let watch = |(descriptor, interest): &(D, Interest)| {
        descriptor.is_drained.set(false);
        (descriptor.watch, *interest)
    };
    let bell = doorbell::watch().map(|bell| (bell, Interest::Read));
    let mut wait = |watches: &[_]| time_limit.watch(|deadline| wait_for_any(watches, deadline));
    // Counted in before the look, so that a close after it rings.
    count(1);
    let outcome = match (waits, bell) {
        _ if waits.iter().any(|(descriptor, _)| descriptor.check_open().is_err()) => Ok(()),
        ([one], Some(bell)) => wait(&[watch(one), bell]),
        _ => wait(&waits.iter().map(watch).chain(bell).collect::<Vec<_>>()),
    };
    count(-1);
    outcome
}

/// [`forget`], for each known descriptor in a range.
pub fn forget_range(first: u32, last: u32) {
    (first..=last.min(changes::highest_known())).for_each(|number| forget(number as c_int));
}

impl Descriptor {
    /// `None` if it is not open.
    #[inline]
    pub fn get(number: c_int) -> Option<Rc<Self>> {
        let known = Lifetime::is_known(number).then(|| with_place(number, |place| place.clone()));
        known
            .flatten()
            .flatten()
            .filter(|known| known.check_open().is_ok())
            .or_else(|| Self::learn(number))
    }

    #[cold]
    fn learn(number: c_int) -> Option<Rc<Self>> {
        let (kind, inode) = facts::identify(number)?;
        let descriptor = Rc::new(Self {
            number,
            kind,
            inode,
            lifetime: Lifetime::of(number),
            settings: Cell::new(None),
            // SAFETY: it is open, and the watch is not used once it is known to be closed.
            watch: Watch::new(unsafe { BorrowedFd::borrow_raw(number) }),
            waiters: Cell::new(0),
            is_drained: Cell::new(false),
        });
        if let Some(stale) = with_place(number, |place| place.replace(descriptor.clone()))? {
            stale.watch.close();
        }
        Some(descriptor)
    }

    /// Fails if it has been closed, even if its number is in use again.
    #[inline]
    pub fn check_open(&self) -> Outcome<()> {
        if self.lifetime.has_ended(self.number) { Err(libc::EBADF) } else { Ok(()) }
    }

    #[inline]
    pub fn settings(&self) -> Settings {
        let revision = Revision::of(self.inode);
        match self.settings.get() {
            Some((known, settings)) if known == revision => settings,
            _ => {
                let settings = facts::settings(self.number, self.kind);
                self.settings.set(Some((revision, settings)));
                self.is_drained.set(false);
                settings
            }
        }
    }

    /// Parks until it may be ready, which the caller has just found it not to be.
    #[inline]
    pub fn wait(&self, interest: Interest, time_limit: &mut TimeLimit) -> Outcome<()> {
        let outcome = wait_for_news(&[(self, interest)], time_limit);
        self.check_open().and(outcome)
    }

    /// Notes that a read has taken every byte, so that the next one can save a system call.
    #[inline]
    pub fn note_drained(&self) {
        self.watch.note_short_read();
        self.is_drained.set(true);
    }

    /// Whether nothing has been seen to arrive since [`note_drained`](Self::note_drained).
    #[inline]
    pub fn take_drained(&self) -> bool {
        self.is_drained.replace(false) && !self.watch.may_be_ready(Interest::Read)
    }
}
