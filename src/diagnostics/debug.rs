//! `Debug` for the public types that cannot derive it. None of it waits, or needs a task.

use crate::sync::{self, MutexGuard, RwLockReadGuard, RwLockWriteGuard};
use crate::{Builder, Coroutine, Scope, StackPool, Suspender, TaskLocal, Tasks, remote};
use core::fmt::{Debug, Display, Formatter, Result};

/// Shows a type's name, and what the listed methods return.
macro_rules! summaries {
    ($($(#[$when:meta])* [$($generics:tt)*] $type:ty => $name:literal $($method:ident)*;)*) => {$(
        $(#[$when])*
        impl<$($generics)*> Debug for $type {
            fn fmt(&self, formatter: &mut Formatter<'_>) -> Result {
                formatter
                    .debug_struct($name)
                    $(.field(stringify!($method), &self.$method()))*
                    .finish_non_exhaustive()
            }
        }
    )*};
}

summaries! {
    [] sync::Barrier => "Barrier";
    [T, const N: usize] sync::Channel<T, N> => "Channel" len is_closed;
    [] sync::Condvar => "Condvar";
    [] sync::EventFlags => "EventFlags" get;
    [T: ?Sized] sync::Mutex<T> => "Mutex";
    [T: ?Sized] sync::RwLock<T> => "RwLock";
    [] sync::Semaphore => "Semaphore" available;
    [T, const N: usize] remote::Channel<T, N> => "Channel" len is_closed;
    [] remote::Signal => "Signal";
    [] StackPool => "StackPool" name count stack_size;
    [] Builder => "Builder";
    [] crate::ChildHandle<'_> => "ChildHandle" id is_finished;
    [E] Scope<'_, '_, E> => "Scope";
    [I, O, R] Coroutine<'_, I, O, R> => "Coroutine" is_finished;
    [I, O] Suspender<I, O> => "Suspender";
    [T] TaskLocal<T> => "TaskLocal";
    [] Tasks => "Tasks";
    #[cfg(feature = "embedded-hal")] [Bus] crate::hal::I2cDevice<'_, Bus> => "I2cDevice";
    #[cfg(feature = "embedded-hal")] [Bus, Pin] crate::hal::SpiDevice<'_, Bus, Pin> => "SpiDevice";
    #[cfg(feature = "std")] [] crate::Spawner => "Spawner";
    #[cfg(feature = "std")] [] crate::SpawnQueue => "SpawnQueue";
    #[cfg(feature = "std")] [T] crate::RemoteHandle<T> => "RemoteHandle";
}

/// A guard prints as its value does.
macro_rules! transparent {
    ($format:ident for $($guard:ident)*) => {$(
        impl<T: ?Sized + $format> $format for $guard<'_, T> {
            fn fmt(&self, formatter: &mut Formatter<'_>) -> Result {
                T::fmt(self, formatter)
            }
        }
    )*};
}

transparent!(Debug for MutexGuard RwLockReadGuard RwLockWriteGuard);
transparent!(Display for MutexGuard RwLockReadGuard RwLockWriteGuard);
