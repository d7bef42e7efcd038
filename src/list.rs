//! The intrusive, circular list that every queue in the kernel is made of.
//!
//! An item stays where it is, and alive, from its insertion to its removal. A reference that a
//! list hands out is good only while that item is sure to stay: never keep one across a switch.

use core::cell::Cell;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ptr::{self, NonNull};

/// An item's place in a ring. It means nothing while the item is in none.
#[repr(C)]
pub struct Links<T> {
    next: Link<T>,
    previous: Link<T>,
}

/// A pointer from one item of a ring to another.
pub struct Link<T>(Cell<MaybeUninit<*const T>>);

impl<T> Link<T> {
    #[inline(always)]
    pub const fn new() -> Self {
        Self(Cell::new(MaybeUninit::uninit()))
    }

    /// It must have been set, to an item that is still in the ring.
    #[inline(always)]
    pub unsafe fn get<'a>(&self) -> &'a T {
        // SAFETY: as the caller promises.
        unsafe { &*self.0.get().assume_init() }
    }

    #[inline(always)]
    pub fn set(&self, item: &T) {
        self.0.set(MaybeUninit::new(item));
    }
}

impl<T> Links<T> {
    #[inline(always)]
    pub const fn new() -> Self {
        Self { next: Link::new(), previous: Link::new() }
    }
}

/// An item that can be in one ring for each `Role`.
pub trait Linked<Role = ()>: Sized {
    fn links(&self) -> &Links<Self>;

    /// The item after this one, which must be in a ring.
    #[inline(always)]
    unsafe fn next<'a>(&self) -> &'a Self {
        #[cfg(test)]
        crate::cost_tests::count_step();
        // SAFETY: the neighbours of a linked item are alive.
        unsafe { self.links().next.get() }
    }

    /// The item before this one, which must be in a ring.
    #[inline(always)]
    unsafe fn previous<'a>(&self) -> &'a Self {
        // SAFETY: the neighbours of a linked item are alive.
        unsafe { self.links().previous.get() }
    }

    /// Puts this item, which must be in no ring, into the ring of `next`.
    #[inline(always)]
    unsafe fn link_before(&self, next: &Self) {
        // SAFETY: `next` is in a ring.
        let previous = unsafe { next.previous() };
        self.links().next.set(next);
        self.links().previous.set(previous);
        previous.links().next.set(self);
        next.links().previous.set(self);
    }

    /// Takes this item out of its ring. Returns the one after it, if there is another.
    #[inline(always)]
    unsafe fn unlink<'a>(&self) -> Option<&'a Self> {
        // SAFETY: the item is in a ring.
        unsafe { if ptr::eq(self.next(), self) { None } else { Some(self.unlink_from_others()) } }
    }

    /// `unlink`, for an item that is not alone.
    #[inline(always)]
    unsafe fn unlink_from_others<'a>(&self) -> &'a Self {
        // SAFETY: the item is in a ring.
        let (next, previous) = unsafe { (self.next(), self.previous()) };
        previous.links().next.set(next);
        next.links().previous.set(previous);
        next
    }
}

/// A ring with a first item. Items do not point back at it, so it may move.
pub struct List<T, Role = ()> {
    first: Cell<Option<NonNull<T>>>,
    role: PhantomData<Role>,
}

impl<T: Linked<Role>, Role> List<T, Role> {
    pub const fn new() -> Self {
        Self { first: Cell::new(None), role: PhantomData }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.first.get().is_none()
    }

    #[inline(always)]
    pub fn first<'a>(&self) -> Option<&'a T> {
        // SAFETY: an item is alive while it is in the list.
        self.first.get().map(|first| unsafe { first.as_ref() })
    }

    #[inline(always)]
    pub fn starts_with(&self, item: &T) -> bool {
        self.first.get() == Some(item.into())
    }

    /// Turns the ring so that it starts at `item`, which must be in it.
    #[inline(always)]
    pub unsafe fn set_first(&self, item: Option<&T>) {
        self.first.set(item.map(NonNull::from));
    }

    /// The item after `item`, which must be in this list, unless it is the last.
    #[inline(always)]
    pub unsafe fn after<'a>(&self, item: &T) -> Option<&'a T> {
        // SAFETY: the item is in a ring.
        Some(unsafe { item.next() }).filter(|next| !self.starts_with(next))
    }

    /// Appends `item`, which must be in no list, and must stay put until it is removed.
    #[cfg_attr(not(tiny), inline(always))]
    pub unsafe fn push_back(&self, item: &T) {
        match self.first() {
            // SAFETY: `first` is in a ring, and `item` is not.
            Some(first) => unsafe { item.link_before(first) },
            None => {
                item.links().next.set(item);
                item.links().previous.set(item);
                self.first.set(Some(item.into()));
            }
        }
    }

    /// Removes `item`, which must be in this list.
    #[cfg_attr(not(tiny), inline(always))]
    pub unsafe fn remove(&self, item: &T) {
        // SAFETY: the item is in this ring, and so is the one after it.
        unsafe {
            match item.unlink() {
                Some(_) if !self.starts_with(item) => {}
                next => self.set_first(next),
            }
        }
    }

    #[cfg_attr(not(tiny), inline(always))]
    pub fn pop_front<'a>(&self) -> Option<&'a T> {
        let first = self.first()?;
        // SAFETY: `first` is in this ring, and so is the one after it.
        unsafe { self.set_first(first.unlink()) };
        Some(first)
    }

    /// Walks the list. While it does, only the item that it gave last may be removed.
    #[inline]
    pub unsafe fn iter(&self) -> impl Iterator<Item = &T> {
        // `successors` looks one item ahead, which is what permits the removal.
        // SAFETY: the caller leaves the items that are still to come in the list.
        core::iter::successors(self.first(), |item| unsafe { self.after(item) })
    }
}
