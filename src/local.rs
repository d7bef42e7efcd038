//! Values that belong to one task.

use crate::kernel::{Region, scheduler};
use core::marker::PhantomData;
use core::ptr;
use core::sync::atomic::AtomicU8;

/// A name under which each task can keep a value of its own, for the length of a call.
///
/// The value lives on the task's stack, so it needs no heap, and its destructor may block. A new
/// task starts with none.
///
/// ```
/// use cokern::TaskLocal;
///
/// static REQUEST: TaskLocal<u32> = TaskLocal::new();
///
/// cokern::run(|| {
///     REQUEST.set(7, || assert_eq!(REQUEST.get(), Some(7)));
///     assert_eq!(REQUEST.get(), None);
/// });
/// ```
pub struct TaskLocal<T> {
    /// A key is known by its address. Being mutable, this byte is never merged with another.
    _byte: AtomicU8,
    value: PhantomData<fn(T) -> T>,
}

impl<T: 'static> TaskLocal<T> {
    /// A key, to put in a `static`.
    pub const fn new() -> Self {
        Self { _byte: AtomicU8::new(0), value: PhantomData }
    }

    /// Runs `action` with `value` as the calling task's, in place of any that it has. Afterwards
    /// the value is dropped.
    #[inline]
    pub fn set<R>(&'static self, value: T, action: impl FnOnce() -> R) -> R {
        let (key, value) = (self.key(), ptr::from_ref(&value).cast());
        scheduler().task().within(Region::Local { key, value }, action)
    }

    /// Calls `look` with the calling task's value. That is `None` if it has none, or is not a task.
    #[inline]
    pub fn with<R>(&'static self, look: impl FnOnce(Option<&T>) -> R) -> R {
        let Some(task) = scheduler().try_task() else {
            return look(None);
        };
        let key = self.key();
        let found = task.regions().find_map(|region| match region {
            Region::Local { key: other, value } if other == key => Some(value),
            _ => None,
        });
        match found {
            // As a region, the borrow keeps a `Coroutine` from suspending and outliving the value.
            Some(value) => {
                // SAFETY: `set` stored a `T` under this key, and is further up this task's calls.
                task.within(Region::Local { key, value }, || look(Some(unsafe { &*value.cast() })))
            }
            None => look(None),
        }
    }

    /// A copy of the calling task's value.
    #[inline]
    pub fn get(&'static self) -> Option<T>
    where
        T: Clone,
    {
        self.with(|value| value.cloned())
    }

    fn key(&'static self) -> *const () {
        ptr::from_ref(self).cast()
    }
}

impl<T: 'static> Default for TaskLocal<T> {
    fn default() -> Self {
        Self::new()
    }
}
