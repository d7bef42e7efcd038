//! One scheduler's epoll, and what it has learned about each descriptor.
//!
//! A descriptor is registered the first time that a task has to wait for it: once, edge-triggered,
//! for both directions. Closing it needs no call here, since its next owner brings another key.
//!
//! System calls go through rustix and not libc, so they never meet an interposed function.

use crate::sched::WaitQueue;
use core::cell::{Cell, RefCell, UnsafeCell};
use core::ptr;
use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, Event, EventData, EventFlags};
use rustix::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use rustix::io::Errno;
use std::boxed::Box;
use std::vec::Vec;

const BATCH: usize = 1024;
/// After this many events with no wait, a descriptor has probably gone to another thread.
const MOST_UNHEEDED: u8 = 64;
/// A key that no watch has.
const UNREGISTERED: u64 = 0;

/// What a task waits to do with a descriptor. An error or a hang-up satisfies both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// Read, or accept. Urgent data and the end of the stream count too.
    Read,
    /// Write, or finish connecting.
    Write,
}

/// The state of one descriptor number.
#[derive(Default)]
pub struct Entry {
    /// Whose registration this is.
    key: Cell<u64>,
    /// Sent with each event, to tell it from those of an earlier registration.
    generation: Cell<u32>,
    /// How often the number was declared closed. A wait that sees this change has failed.
    pub closings: Cell<u32>,
    /// By interest. False is certain as of the last poll; true is only a hope.
    may_be_ready: [Cell<bool>; 2],
    /// An end, an error or an urgent mark was seen, so a short read proves nothing.
    has_boundary: Cell<bool>,
    unheeded: Cell<u8>,
    waiters: [Line; 2],
}

struct Line(WaitQueue);

impl Default for Line {
    fn default() -> Self {
        Self(WaitQueue::new())
    }
}

impl Entry {
    #[inline(always)]
    pub fn may_be_ready(&self, interest: Interest) -> bool {
        self.may_be_ready[interest as usize].get()
    }

    #[inline(always)]
    pub fn note_short_read(&self) {
        self.may_be_ready[Interest::Read as usize].set(self.has_boundary.get());
    }

    /// Notes that the descriptor is not ready, and returns the line to wait in.
    #[inline(always)]
    pub fn line_for(&self, interest: Interest) -> &WaitQueue {
        self.may_be_ready[interest as usize].set(false);
        self.unheeded.set(0);
        &self.waiters[interest as usize].0
    }

    #[inline(always)]
    fn wake(&self, interest: Interest) {
        self.may_be_ready[interest as usize].set(true);
        self.waiters[interest as usize].0.wake_all();
    }

    fn set_key(&self, key: u64) {
        self.key.set(key);
        self.generation.set(self.generation.get().wrapping_add(1));
    }
}

pub struct Reactor {
    epoll: OwnedFd,
    /// By descriptor number. Entries stay where they are until the reactor ends.
    entries: UnsafeCell<Vec<Option<Box<Entry>>>>,
    events: RefCell<Vec<Event>>,
    /// How many waits are on.
    waits: Cell<usize>,
}

std::thread_local! {
    static CURRENT: Cell<*const Reactor> = const { Cell::new(ptr::null()) };
}

/// The reactor of the `run` that the caller is in. It must not be kept past the call.
#[inline(always)]
pub fn current<'a>() -> Option<&'a Reactor> {
    // SAFETY: it is set only while `install` borrows it.
    unsafe { CURRENT.get().as_ref() }
}

impl Reactor {
    pub fn new() -> Result<Self, Errno> {
        Ok(Self {
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            entries: UnsafeCell::default(),
            events: RefCell::new(Vec::with_capacity(BATCH)),
            waits: Cell::new(0),
        })
    }

    /// Makes this the thread's reactor while `run` runs.
    #[inline]
    pub fn install<T>(&self, run: impl FnOnce() -> T) -> T {
        struct Restore(*const Reactor);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _restore = Restore(CURRENT.replace(self));
        run()
    }

    /// Lets `source` end a sleep, and do nothing else.
    pub fn add_alarm(&self, source: &OwnedFd) -> Result<(), Errno> {
        let no_entry = EventData::new_u64(u64::MAX);
        epoll::add(&self.epoll, source, no_entry, EventFlags::IN | EventFlags::ET)
    }

    #[inline(always)]
    pub fn has_waits(&self) -> bool {
        self.waits.get() != 0
    }

    /// Counts a wait in, with 1, or out, with -1.
    #[inline(always)]
    pub fn count_wait(&self, change: isize) {
        self.waits.set(self.waits.get().wrapping_add_signed(change));
    }

    #[inline(always)]
    pub fn entry(&self, number: RawFd) -> Option<&Entry> {
        // SAFETY: the table changes only in `register_anew`, which moves no entry.
        unsafe { &*self.entries.get() }.get(number as u32 as usize)?.as_deref()
    }

    /// The entry of `descriptor`, if it is registered under `key`.
    #[inline(always)]
    pub fn find(&self, descriptor: BorrowedFd<'_>, key: u64) -> Option<&Entry> {
        self.entry(descriptor.as_raw_fd()).filter(|entry| entry.key.get() == key)
    }

    #[inline(always)]
    pub fn register(&self, descriptor: BorrowedFd<'_>, key: u64) -> Result<&Entry, Errno> {
        self.find(descriptor, key).map_or_else(|| self.register_anew(descriptor, key), Ok)
    }

    /// epoll reports at once what is ready already, so tasks that wait under another key for the
    /// same descriptor miss nothing.
    #[cold]
    fn register_anew(&self, descriptor: BorrowedFd<'_>, key: u64) -> Result<&Entry, Errno> {
        let number = descriptor.as_raw_fd();
        let generation = self.entry(number).map_or(0, |entry| entry.generation.get());
        let data = u64::from(generation.wrapping_add(1)) << 32 | u64::from(number as u32);
        let (data, flags) = (EventData::new_u64(data), READABLE | WRITABLE | EventFlags::ET);
        match epoll::add(&self.epoll, descriptor, data, flags) {
            Err(Errno::EXIST) => epoll::modify(&self.epoll, descriptor, data, flags),
            outcome => outcome,
        }?;
        if self.entry(number).is_none() {
            // SAFETY: references lead to entries, never to the table.
            let entries = unsafe { &mut *self.entries.get() };
            entries.resize_with(entries.len().max(number as usize + 1), || None);
            entries[number as usize] = Some(Box::default());
        }
        let entry = self.entry(number).expect("it was just made");
        entry.set_key(key);
        entry.may_be_ready.iter().for_each(|hope| hope.set(true));
        entry.has_boundary.set(false);
        Ok(entry)
    }

    /// Fails the waits for a descriptor that is about to be closed.
    pub fn close(&self, number: RawFd) {
        if let Some(entry) = self.entry(number) {
            entry.set_key(UNREGISTERED);
            entry.closings.set(entry.closings.get().wrapping_add(1));
            entry.wake(Interest::Read);
            entry.wake(Interest::Write);
        }
    }

    /// Wakes the tasks whose descriptors are ready. With `may_sleep`, waits for an event first.
    pub fn turn(&self, may_sleep: bool) {
        let mut events = self.events.borrow_mut();
        events.clear();
        let no_time = Timespec::default();
        // A signal only ends the sleep early.
        let _ =
            epoll::wait(&self.epoll, spare_capacity(&mut events), (!may_sleep).then_some(&no_time));
        for &Event { flags, data, .. } in events.iter() {
            let (number, generation) = (data.u64() as RawFd, (data.u64() >> 32) as u32);
            match self.entry(number) {
                Some(entry) if entry.generation.get() == generation => {
                    self.deliver(entry, number, flags);
                }
                _ => {}
            }
        }
    }

    #[inline(always)]
    fn deliver(&self, entry: &Entry, number: RawFd, flags: EventFlags) {
        if flags.intersects(BOUNDARY) {
            entry.has_boundary.set(true);
        }
        if flags.intersects(READABLE) {
            entry.wake(Interest::Read);
        }
        if flags.intersects(WRITABLE) {
            entry.wake(Interest::Write);
        }
        entry.unheeded.set(entry.unheeded.get().wrapping_add(1));
        if entry.unheeded.get() == MOST_UNHEEDED {
            self.dismiss(entry, number);
        }
    }

    /// Stops a descriptor that no task here waits for from waking this thread.
    #[cold]
    fn dismiss(&self, entry: &Entry, number: RawFd) {
        entry.unheeded.set(0);
        if entry.waiters.iter().all(|line| line.0.is_empty()) {
            entry.set_key(UNREGISTERED);
            // SAFETY: the number only names a registration in this epoll. If it has been closed
            // or reused since, the call fails and touches nothing.
            let _ = epoll::delete(&self.epoll, unsafe { BorrowedFd::borrow_raw(number) });
        }
    }
}

const BROKEN: EventFlags = EventFlags::ERR.union(EventFlags::HUP);
const BOUNDARY: EventFlags = BROKEN.union(EventFlags::RDHUP).union(EventFlags::PRI);
const READABLE: EventFlags = BOUNDARY.union(EventFlags::IN);
const WRITABLE: EventFlags = BROKEN.union(EventFlags::OUT);
