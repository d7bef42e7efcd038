//! How another thread wakes a task.
//!
//! A raise moves one listener from the latch to its scheduler's inbox, holding both locks, in that
//! order. The scheduler empties its inbox when it polls. Thousands of tasks may be listening, so
//! nothing here searches a list.

use crate::env::Lock;
use crate::list::{Link, Linked, Links, List};
use crate::ranked::{End, Ranked};
use crate::ready::{Priority, Runnable};
use crate::sched::{Scheduler, Waiter, scheduler};
use core::cell::{Cell, RefCell};
use core::mem::ManuallyDrop;
use core::ptr;
use core::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use core::task::Waker;

/// Listeners, which are reached only under the lock around this.
struct Listeners(List<Listener>);

// SAFETY: of a listener, another thread touches only the links, the tie, `priority` and `inbox`,
// under the lock that guards them, and `place`, which is atomic.
unsafe impl Send for Listeners {}

/// A flag that any thread may raise, and that one waiting task takes.
pub struct Latch {
    /// Written under the lock. It is never up while anyone listens.
    is_up: AtomicBool,
    listeners: Lock<Listeners>,
}

impl Latch {
    pub const fn new() -> Self {
        Self { is_up: AtomicBool::new(false), listeners: Lock::new(Listeners(List::new())) }
    }

    pub fn raise(&self) {
        let waker = self.listeners.with(|listeners| match listeners.0.first() {
            // SAFETY: it is in this list and then in none, and cannot leave while the lock is held.
            Some(listener) => unsafe {
                listeners.0.remove_ranked(listener);
                listener.post()
            },
            None => {
                self.is_up.store(true, Relaxed);
                None
            }
        });
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    #[inline(always)]
    pub fn is_up(&self) -> bool {
        self.is_up.load(Relaxed)
    }

    #[inline]
    pub fn try_take(&self) -> bool {
        self.is_up.load(Relaxed) && self.listeners.with(|_| self.is_up.swap(false, Relaxed))
    }
}

// Where a listener is.
const NOWHERE: u8 = 0;
const AT_LATCH: u8 = 1;
const IN_INBOX: u8 = 2;
const DELIVERED: u8 = 3;

/// What a wait for a `Latch` needs besides its record.
pub struct Listener {
    links: Links<Listener>,
    place: AtomicU8,
    /// Its task's, when the wait began.
    priority: Cell<Priority>,
    end: Cell<End>,
    other_end: Link<Listener>,
    inbox: Cell<*const Inbox>,
    waiter: Cell<*const Waiter>,
}

impl Linked for Listener {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

impl Ranked for Listener {
    unsafe fn rank(&self) -> u8 {
        self.priority.get() as u8
    }

    fn end(&self) -> &Cell<End> {
        &self.end
    }

    fn other_end(&self) -> &Link<Self> {
        &self.other_end
    }
}

impl Listener {
    pub const fn new() -> Self {
        Self {
            links: Links::new(),
            place: AtomicU8::new(NOWHERE),
            priority: Cell::new(Priority::Normal),
            end: Cell::new(End::Neither),
            other_end: Link::new(),
            inbox: Cell::new(ptr::null()),
            waiter: Cell::new(ptr::null()),
        }
    }

    /// Links `waiter`. The caller must be a task, and must park on the record and then call `leave`.
    pub unsafe fn listen(&self, latch: &Latch, waiter: &Waiter) {
        let scheduler = scheduler();
        self.inbox.set(&scheduler.outside.inbox);
        self.waiter.set(waiter);
        self.priority.set(waiter.task().priority());
        self.place.store(AT_LATCH, Relaxed);
        // SAFETY: `park` unlinks the record, and `leave` the listener, before their frames end.
        unsafe {
            scheduler.remote_waits.insert(waiter);
            latch.listeners.with(|listeners| {
                if latch.is_up.load(Relaxed) {
                    latch.is_up.store(false, Relaxed);
                    self.post();
                } else if let Some(first) = listeners.0.first() {
                    listeners.0.insert_ranked(first, self);
                } else {
                    listeners.0.push_back(self);
                }
            });
        }
    }

    /// Unlinks the listener. A raise that came for it, but did not end the wait, is passed on.
    pub fn leave(&self, latch: &Latch, has_won: bool) {
        // Even the winner takes the lock: after that, no raiser is still using it or its inbox.
        // SAFETY: `place` says which list it is in, and only this thread can change that while
        // the latch's lock is held.
        let was_raised = latch.listeners.with(|listeners| unsafe {
            let place = self.place.load(Relaxed);
            self.place.store(NOWHERE, Relaxed);
            match place {
                AT_LATCH => listeners.0.remove_ranked(self),
                IN_INBOX => (*self.inbox.get()).state.with(|inbox| inbox.posted.0.remove(self)),
                _ => {}
            }
            place >= IN_INBOX
        });
        if was_raised && !has_won {
            latch.raise();
        }
    }

    /// Moves a listener that is in no list to its inbox. The latch's lock must be held.
    /// Returns what to call if its scheduler is asleep.
    unsafe fn post(&self) -> Option<Waker> {
        // SAFETY: a scheduler outlives the waits of its tasks.
        let inbox = unsafe { &*self.inbox.get() };
        if ptr::eq(inbox, &scheduler().outside.inbox) {
            scheduler().attention.raise();
        }
        inbox.state.with(|state| {
            self.place.store(IN_INBOX, Relaxed);
            // SAFETY: as the caller promises.
            unsafe { state.posted.0.push_back(self) };
            inbox.has_mail.store(true, Relaxed);
            state.is_asleep.take().then(|| state.waker.borrow().clone())?
        })
    }
}

/// A scheduler's listeners whose latch has been raised.
pub struct Inbox {
    has_mail: AtomicBool,
    /// Empty between runs. With no destructor, the thread-local around it is quick to reach.
    state: ManuallyDrop<Lock<InboxState>>,
}

struct InboxState {
    posted: Listeners,
    is_asleep: Cell<bool>,
    waker: RefCell<Option<Waker>>,
}

impl Inbox {
    pub const fn new() -> Self {
        Self {
            has_mail: AtomicBool::new(false),
            state: ManuallyDrop::new(Lock::new(InboxState {
                posted: Listeners(List::new()),
                is_asleep: Cell::new(false),
                waker: RefCell::new(None),
            })),
        }
    }

    pub fn set_waker(&self, waker: Option<Waker>) {
        self.state.with(|state| state.waker.replace(waker));
    }

    #[inline(always)]
    pub fn has_mail(&self) -> bool {
        self.has_mail.load(Relaxed)
    }

    /// Wakes the task of each posted listener, unless something else has already.
    #[cold]
    pub fn deliver(&self, scheduler: &Scheduler) {
        self.state.with(|state| {
            self.has_mail.store(false, Relaxed);
            while let Some(listener) = state.posted.0.pop_front() {
                listener.place.store(DELIVERED, Relaxed);
                // SAFETY: the record lasts until its listener has left. It is still linked if its
                // task is parked, since a task leaves before it waits again.
                unsafe {
                    let waiter = &*listener.waiter.get();
                    if waiter.task().waiter().is_some() {
                        scheduler.remote_waits.wake(waiter);
                    }
                }
            }
        });
    }

    /// Calls `sleep`, unless there is mail. Mail that comes later calls the port's waker.
    /// Returns whether any did.
    pub fn unless_mail(&self, sleep: impl FnOnce()) -> bool {
        let may_sleep = self.state.with(|state| {
            state.is_asleep.set(!self.has_mail());
            state.is_asleep.get()
        });
        may_sleep && {
            sleep();
            !self.state.with(|state| state.is_asleep.take())
        }
    }
}
