//! The intrusive, circular list that every queue in the kernel is made of.
//!
//! An item stays where it is, and alive, from its insertion to its removal. A reference that a
//! list hands out is good only while that item is sure to stay: never keep one across a switch.

use core::cell::Cell;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ptr::{self, NonNull};

/// A `Cell` that costs nothing to make, since it has no value until it is set.
pub struct LateCell<T>(Cell<MaybeUninit<T>>);

impl<T: Copy> LateCell<T> {
    #[inline]
    pub const fn new() -> Self {
        Self(Cell::new(MaybeUninit::uninit()))
    }

    /// # Safety
    /// It has been set.
    #[inline]
    pub unsafe fn get(&self) -> T {
        // SAFETY: as the caller promises.
        unsafe { self.0.get().assume_init() }
    }

    #[inline]
    pub fn set(&self, value: T) {
        self.0.set(MaybeUninit::new(value));
    }
}

/// An item's place in a ring. It means nothing while the item is in none.
#[repr(C)]
pub struct Links<T> {
    next: LateCell<*const T>,
    previous: LateCell<*const T>,
}

impl<T> Links<T> {
    #[inline]
    pub const fn new() -> Self {
        Self { next: LateCell::new(), previous: LateCell::new() }
    }
}

/// An item that can be in one ring for each `Role`.
pub trait Linked<Role = ()>: Sized {
    fn links(&self) -> &Links<Self>;

    /// # Safety
    /// This item is in a ring.
    #[inline(always)]
    unsafe fn next<'a>(&self) -> &'a Self {
        #[cfg(test)]
        crate::cost_tests::count_step();
        // SAFETY: the neighbours of a linked item are alive.
        unsafe { &*self.links().next.get() }
    }

    /// # Safety
    /// This item is in a ring.
    #[inline]
    unsafe fn previous<'a>(&self) -> &'a Self {
        // SAFETY: the neighbours of a linked item are alive.
        unsafe { &*self.links().previous.get() }
    }

    /// Makes a ring of this item alone.
    #[inline]
    fn link_alone(&self) {
        self.links().next.set(self);
        self.links().previous.set(self);
    }

    /// # Safety
    /// `next` is in a ring, and this item is in none.
    #[inline(always)]
    unsafe fn link_before(&self, next: &Self) {
        // SAFETY: as the caller promises.
        let previous = unsafe { next.previous() };
        self.links().next.set(next);
        self.links().previous.set(previous);
        previous.links().next.set(self);
        next.links().previous.set(self);
    }

    /// Takes this item out of its ring, and returns the one after it. If it is alone, this changes
    /// nothing and returns `None`.
    ///
    /// # Safety
    /// This item is in a ring.
    #[inline(always)]
    unsafe fn unlink<'a>(&self) -> Option<&'a Self> {
        // SAFETY: as the caller promises.
        let (next, previous) = unsafe { (self.next(), self.previous()) };
        if ptr::eq(next, self) {
            return None;
        }
        previous.links().next.set(next);
        next.links().previous.set(previous);
        Some(next)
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

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.first.get().is_none()
    }

    #[inline]
    pub fn first<'a>(&self) -> Option<&'a T> {
        // SAFETY: an item is alive while it is in the list.
        self.first.get().map(|first| unsafe { first.as_ref() })
    }

    #[inline]
    pub fn starts_with(&self, item: &T) -> bool {
        self.first.get() == Some(item.into())
    }

    /// Makes this the list of the ring that starts at `item`, or an empty one.
    ///
    /// # Safety
    /// `item` is in a ring.
    #[inline]
    pub unsafe fn set_first(&self, item: Option<&T>) {
        self.first.set(item.map(NonNull::from));
    }

    /// The item after `item`, unless that is the last.
    ///
    /// # Safety
    /// `item` is in this list.
    pub unsafe fn after<'a>(&self, item: &T) -> Option<&'a T> {
        // SAFETY: as the caller promises.
        Some(unsafe { item.next() }).filter(|next| !self.starts_with(next))
    }

    /// # Safety
    /// `item` is in no list, and stays put until it is removed.
    #[cfg_attr(not(tiny), inline(always))]
    pub unsafe fn push_back(&self, item: &T) {
        match self.first() {
            // SAFETY: `first` is in a ring, and `item` is not.
            Some(first) => unsafe { item.link_before(first) },
            None => {
                item.link_alone();
                self.first.set(Some(item.into()));
            }
        }
    }

    /// # Safety
    /// `item` is in this list.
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

    /// # Safety
    /// No item is removed during the walk.
    pub unsafe fn iter<'a>(&self) -> impl Iterator<Item = &'a T>
    where
        T: 'a,
    {
        let (first, mut next) = (self.first().map_or(ptr::null(), ptr::from_ref), self.first());
        // SAFETY: each item is still in the list.
        let after = move |item: &T| Some(unsafe { item.next() }).filter(|&it| !ptr::eq(it, first));
        core::iter::from_fn(move || next.inspect(|item| next = after(item)))
    }
}
