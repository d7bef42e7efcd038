//! One scheduler's epoll, and what it has learned about each descriptor.
//!
//! A descriptor is registered the first time that a task has to wait for it: once, edge-triggered,
//! for both directions. Closing it needs no call here, since its next owner brings another key.
//!
//! System calls are made directly, so they never meet an interposed function of libc.

use super::cache::{CACHED_STACKS, prefetch_frames};
use crate::kernel::{WaitQueue, Waiter};
use core::cell::{Cell, RefCell, UnsafeCell};
use core::ptr;
use rustix::event::epoll::{self, Event, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use rustix::io::Errno;
use std::boxed::Box;
use std::vec::Vec;

const BATCH: usize = 1024;
/// Entries are made a page at a time. Each on its own would lie in a page of its own, among
/// whatever else a connection allocates.
const PAGE: usize = 64;
/// After this many events with no wait, a descriptor has probably gone to another thread.
const MOST_UNHEEDED: u8 = 64;
/// A key that no watch has.
const UNREGISTERED: u64 = 0;

/// What a task waits to do with a descriptor. An error or a hang-up satisfies both.
/// [`Watch`](crate::io::Watch) has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// Read, or accept. Urgent data and the end of the stream count too.
    Read,
    /// Write, or finish connecting.
    Write,
}

impl Interest {
    #[inline(always)]
    pub(crate) const fn flags(self) -> PollFlags {
        let broken = PollFlags::ERR.union(PollFlags::HUP);
        broken.union(match self {
            Self::Read => PollFlags::IN.union(PollFlags::PRI).union(PollFlags::RDHUP),
            Self::Write => PollFlags::OUT,
        })
    }
}

/// An entry's counts of events and of closings, as a waiter found them.
#[derive(Default)]
pub struct Counts {
    events: Cell<u32>,
    closings: Cell<u32>,
}

/// The state of one descriptor number.
#[repr(align(64))]
pub struct Entry {
    /// Whose registration this is.
    key: Cell<u64>,
    /// Sent with each event, to tell it from those of an earlier registration.
    generation: Cell<u32>,
    /// How often the number was declared closed. A wait that sees this change has failed.
    closings: Cell<u32>,
    /// How many events there have been. Each waiter notes it, and is woken once for each at most.
    events: Cell<u32>,
    /// What epoll has reported, less what was used up since. poll's flags are the same, in fewer bits.
    seen: Cell<PollFlags>,
    unheeded: Cell<u8>,
    /// An address in the frame of the reader that was woken after this one's, or zero. It is a hint.
    next_reader: Cell<usize>,
    /// By interest.
    queues: [WaitQueue<Counts>; 2],
}

impl Entry {
    fn new() -> Self {
        Self {
            key: Cell::new(UNREGISTERED),
            generation: Cell::new(0),
            closings: Cell::new(0),
            events: Cell::new(0),
            seen: Cell::new(PollFlags::empty()),
            unheeded: Cell::new(0),
            next_reader: Cell::new(0),
            queues: [WaitQueue::new(), WaitQueue::new()],
        }
    }

    /// False is certain as of the last turn; true is only a hope.
    #[inline]
    pub fn may_be_ready(&self, interest: Interest) -> bool {
        self.seen.get().intersects(interest.flags())
    }

    #[inline]
    pub fn hope(&self) {
        self.seen.set(self.seen.get() | PollFlags::IN | PollFlags::OUT);
    }

    /// An end, an error or an urgent mark also cuts a read short, so those stay to be read.
    #[inline]
    pub fn note_short_read(&self) {
        self.seen.set(self.seen.get() - PollFlags::IN);
    }

    /// Notes that the descriptor is not ready, and links `waiter`.
    ///
    /// # Safety
    /// As for `WaitQueue::enlist`.
    #[inline(always)]
    pub unsafe fn enlist(&self, interest: Interest, waiter: &Waiter, counts: &Counts) {
        self.seen.set(self.seen.get() - interest.flags());
        self.unheeded.set(0);
        counts.events.set(self.events.get());
        counts.closings.set(self.closings.get());
        // SAFETY: as the caller promises.
        unsafe { self.queues[interest as usize].enlist(waiter, counts, |_, _| true) };
    }

    #[inline]
    pub fn was_closed_since(&self, counts: &Counts) -> bool {
        self.closings != counts.closings
    }

    /// For a task that this has woken: wakes the next waiter, if the descriptor is still ready.
    /// An event wakes only the first, so one datagram does not wake every task on a socket.
    #[inline(always)]
    pub fn pass_on(&self, descriptor: BorrowedFd<'_>, interest: Interest) {
        let queue = &self.queues[interest as usize];
        if !queue.is_empty() && is_ready(descriptor, interest.flags()) != Ok(false) {
            queue.wake_best(|counts| (counts.events != self.events).then_some(()), |_| ());
        }
    }

    /// For a task that this has woken: has the next one's stack arrive during its system calls.
    #[inline]
    pub fn prefetch_next_reader(&self) {
        prefetch_frames(self.next_reader.take());
    }

    /// Wakes the first waiter with `interest`, if `flags` satisfy it. Returns whether it did.
    #[inline]
    fn wake(&self, interest: Interest, flags: PollFlags) -> bool {
        flags.intersects(interest.flags()) && self.queues[interest as usize].wake_one()
    }

    fn set_key(&self, key: u64) {
        self.key.set(key);
        self.generation.set(self.generation.get().wrapping_add(1));
    }
}

/// Asks the kernel whether the descriptor has any of `flags` now.
pub fn is_ready(descriptor: BorrowedFd<'_>, flags: PollFlags) -> Result<bool, Errno> {
    let mut request = [PollFd::from_borrowed_fd(descriptor, flags)];
    Ok(rustix::io::retry_on_intr(|| poll(&mut request, Some(&Timespec::default())))? > 0)
}

pub struct Reactor {
    epoll: OwnedFd,
    /// By descriptor number. Entries stay where they are until the reactor ends.
    entries: UnsafeCell<Vec<Option<Box<[Entry; PAGE]>>>>,
    events: RefCell<Vec<Event>>,
    /// How many waits are on.
    waits: Cell<usize>,
    /// How many more I/O calls spend none of the scheduler's budget.
    pub free_calls: Cell<u32>,
}

std::thread_local! {
    static CURRENT: Cell<*const Reactor> = const { Cell::new(ptr::null()) };
}

/// The reactor of the `run` that the caller is in. It must not be kept past the call.
#[inline]
pub fn current<'a>() -> Option<&'a Reactor> {
    // SAFETY: it is set only while `install` borrows it.
    unsafe { CURRENT.get().as_ref() }
}

/// Leaves the thread with no reactor. Returns whether it had one.
pub fn uninstall() -> bool {
    !CURRENT.replace(ptr::null()).is_null()
}

impl Reactor {
    pub fn new() -> Result<Self, Errno> {
        Ok(Self {
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            entries: UnsafeCell::default(),
            events: RefCell::new(Vec::with_capacity(BATCH)),
            waits: Cell::new(0),
            free_calls: Cell::new(0),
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

    #[inline]
    pub fn has_waits(&self) -> bool {
        self.waits.get() != 0
    }

    /// Counts a wait in, with 1, or out, with -1.
    #[inline]
    pub fn count_wait(&self, change: isize) {
        self.waits.set(self.waits.get().wrapping_add_signed(change));
    }

    #[inline]
    pub fn entry(&self, number: RawFd) -> Option<&Entry> {
        let index = number as u32 as usize;
        // SAFETY: the table changes only in `register_anew`, which moves no entry.
        Some(&unsafe { &*self.entries.get() }.get(index / PAGE)?.as_deref()?[index % PAGE])
    }

    /// The entry of `descriptor`, if it is registered under `key`.
    #[inline]
    pub fn find(&self, descriptor: BorrowedFd<'_>, key: u64) -> Option<&Entry> {
        self.entry(descriptor.as_raw_fd()).filter(|entry| entry.key.get() == key)
    }

    #[inline]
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
        let wanted = Interest::Read.flags() | Interest::Write.flags();
        let flags = EventFlags::from_bits_retain(wanted.bits().into()) | EventFlags::ET;
        let data = EventData::new_u64(data);
        match epoll::add(&self.epoll, descriptor, data, flags) {
            Err(Errno::EXIST) => epoll::modify(&self.epoll, descriptor, data, flags),
            outcome => outcome,
        }?;
        if self.entry(number).is_none() {
            // SAFETY: references lead to entries, never to the table.
            let entries = unsafe { &mut *self.entries.get() };
            let page = number as usize / PAGE;
            entries.resize_with(entries.len().max(page + 1), || None);
            // Made on the heap, since the caller's stack may be small.
            entries[page] = Box::from_iter((0..PAGE).map(|_| Entry::new())).try_into().ok();
        }
        let entry = self.entry(number).expect("it was just made");
        entry.set_key(key);
        entry.seen.set(PollFlags::IN | PollFlags::OUT);
        Ok(entry)
    }

    /// Fails the waits for a descriptor that is about to be closed.
    pub fn close(&self, number: RawFd) {
        if let Some(entry) = self.entry(number) {
            entry.set_key(UNREGISTERED);
            entry.closings.set(entry.closings.get().wrapping_add(1));
            entry.queues.iter().for_each(WaitQueue::wake_all);
        }
    }

    /// Wakes the tasks whose descriptors are ready. With `may_sleep`, waits for an event first.
    pub fn turn(&self, may_sleep: bool) {
        let mut events = self.events.borrow_mut();
        let (epoll, timeout) = (i64::from(self.epoll.as_raw_fd()), -i64::from(may_sleep));
        // rustix leaves the last argument unset, which Valgrind reports; libc's call may be hooked.
        // SAFETY: an `Event` is the kernel's record, and it fills in as many as it returns.
        unsafe {
            let (room, most) = (events.as_mut_ptr(), events.capacity());
            let count =
                libc::syscall(libc::SYS_epoll_pwait, epoll, room, most, timeout, 0i64, 0i64);
            // A signal only ends the sleep early.
            events.set_len(count.max(0) as usize);
        }
        let mut previous: Option<&Entry> = None;
        for &Event { flags, data, .. } in events.iter() {
            let (number, generation) = (data.u64() as RawFd, (data.u64() >> 32) as u32);
            let Some(entry) =
                self.entry(number).filter(|entry| entry.generation.get() == generation)
            else {
                continue;
            };
            let flags = PollFlags::from_bits_retain(flags.bits() as u16);
            entry.events.set(entry.events.get().wrapping_add(1));
            entry.seen.set(entry.seen.get() | flags);
            let readers = &entry.queues[Interest::Read as usize];
            if self.waits.get() > CACHED_STACKS
                && let Some(frame) = readers.peek(|counts| ptr::from_ref(counts).addr())
            {
                previous.replace(entry).inspect(|previous| previous.next_reader.set(frame));
            }
            let woke_writers = entry.wake(Interest::Write, flags);
            if !entry.wake(Interest::Read, flags) && !woke_writers {
                self.note_unheeded(entry, number);
            }
        }
    }

    /// In the end, stops a descriptor that no task here waits for from waking this thread.
    #[cold]
    fn note_unheeded(&self, entry: &Entry, number: RawFd) {
        entry.unheeded.set((entry.unheeded.get() + 1) % MOST_UNHEEDED);
        if entry.unheeded.get() == 0 && entry.queues.iter().all(WaitQueue::is_empty) {
            entry.set_key(UNREGISTERED);
            // SAFETY: the number only names a registration in this epoll. If it has been closed
            // or reused since, the call fails and touches nothing.
            let _ = epoll::delete(&self.epoll, unsafe { BorrowedFd::borrow_raw(number) });
        }
    }
}
