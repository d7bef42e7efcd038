//! Functions that can stop in the middle, and go on when asked.

use crate::arch::{self, Context};
use crate::error::{Error, Result};
use crate::kernel::platform::{Native, Panic, Platform};
use crate::kernel::{CleanUp, scheduler};
use crate::pool::{Slot, Stack, StackHost, StackPool};
use core::cell::{Cell, UnsafeCell};
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ptr;

/// A function on a stack of its own, which passes values to and from whoever resumes it.
///
/// Inside a task it runs as a part of that task, so its body may block, and the task's deadline
/// and cancellation apply to it. With `Input = ()` it is an [`Iterator`].
///
/// Dropping one that is suspended resumes it with `Cancelled`, so that its destructors run. None is
/// left suspended for good, since it may have borrowed a thread-local: one from [`new`](Self::new)
/// ends with its run at the latest, and one from [`scoped`](Self::scoped) with that call.
///
/// ```
/// use cokern::{Coroutine, Result, Suspender};
///
/// cokern::stack_pool!(STACKS, count = 1, size = 256 * 1024);
///
/// cokern::run(|| {
///     let squares = Coroutine::new(&STACKS, |out: &Suspender<(), u32>, ()| {
///         (1..).try_for_each(|number| out.suspend(number * number))
///     })?;
///     assert!(squares.take(3).eq([1, 4, 9]));
///     Result::<()>::Ok(())
/// })?;
/// # Ok::<_, cokern::Error>(())
/// ```
pub struct Coroutine<'a, Input, Output, Return> {
    /// `None` once the body has returned.
    slot: Option<&'static Slot>,
    shared: *const Shared<Input, Output, Return>,
    /// What the body returned, if `Iterator::next` saw it.
    result: Option<Return>,
    /// Invariant, so that a scoped one cannot be swapped for another and outlive its scope.
    borrows: PhantomData<&'a mut &'a ()>,
}

/// What resuming a [`Coroutine`] led to.
///
/// ```
/// use cokern::{Coroutine, Step, Suspender};
/// # cokern::stack_pool!(STACKS, count = 1, size = 256 * 1024);
///
/// let body = |caller: &Suspender<u32, u32>, first| caller.suspend(first + 1);
/// Coroutine::scoped(&STACKS, body, |adder| {
///     assert_eq!(adder.resume(1), Step::Suspended(2));
///     assert_eq!(adder.resume(7), Step::Returned(Ok(7)));
/// })?;
/// # Ok::<_, cokern::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Step<Output, Return> {
    /// It suspended, with this value.
    Suspended(Output),
    /// Its body returned this value.
    Returned(Return),
}

/// Lets the body of a [`Coroutine`] suspend. [`Step`] has an example.
#[repr(C)]
pub struct Suspender<Input, Output> {
    inside: Context,
    outside: Context,
    stack: Stack,
    state: Cell<State>,
    /// Whether interrupts were masked at the latest resume.
    #[cfg(target_os = "none")]
    began_masked: Cell<bool>,
    /// Whether the latest resume was made during a panic.
    began_unwinding: Cell<bool>,
    /// Each is written just before a switch, and read just after it.
    input: UnsafeCell<MaybeUninit<Input>>,
    output: UnsafeCell<MaybeUninit<Output>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Live,
    /// It was resumed with no input, and runs to its end.
    Cancelled,
    Ended,
}

/// The top of a coroutine's stack.
#[repr(C)]
struct Shared<Input, Output, Return> {
    /// Linked while the coroutine is suspended and belongs to a run.
    clean_up: CleanUp,
    is_owned: bool,
    /// Set if the handle is dropped while the run is ending the coroutine.
    orphan: Cell<Option<&'static Slot>>,
    suspender: Suspender<Input, Output>,
    body: *mut (),
    /// `None` if it was dropped before it started.
    outcome: UnsafeCell<MaybeUninit<Result<Option<Return>, Panic>>>,
}

impl<Input, Output> Suspender<Input, Output> {
    /// Hands `value` to the resumer, and returns the input of the next resume.
    ///
    /// Fails with `Cancelled`, from then on, once the coroutine has been dropped; and with
    /// `Panicked` while the body is unwinding.
    ///
    /// # Panics
    ///
    /// If the caller is not this coroutine's own body; or if the body has a `scope`, `timeout`,
    /// `shield` or task-local value open, which would be left in force for the resumer.
    ///
    /// On bare metal, so that critical sections end in the order that they must: if the body has
    /// masked interrupts; or if they are masked now, and are not at the next resume or drop.
    #[inline(always)]
    pub fn suspend(&self, value: Output) -> Result<Input> {
        assert!(
            self.stack.contains(arch::stack_pointer()),
            "only a coroutine's own body may suspend it: send the value there instead"
        );
        assert!(
            !scheduler().current().is_some_and(|task| self.stack.contains(task.innermost_region())),
            "a coroutine cannot suspend inside a scope, timeout, shield or task-local value: \
             suspend after it, or put it around the resume"
        );
        if self.state.get() == State::Live {
            if Native::is_unwinding() && !self.began_unwinding.get() {
                // The resumer would seem to be panicking.
                return Err(Error::Panicked);
            }
            let is_masked = arch::blocking_forbidden() != 0;
            #[cfg(target_os = "none")]
            assert!(
                !is_masked || self.began_masked.get(),
                "a coroutine cannot suspend inside its own critical section: suspend after it"
            );
            // SAFETY: this is the coroutine's stack, so its resumer is stopped at `outside`.
            unsafe {
                self.output.get().cast::<Output>().write(value);
                arch::suspend(&self.inside, &self.outside);
            }
            assert!(
                !is_masked || arch::blocking_forbidden() != 0,
                "a coroutine that suspended with interrupts masked must go on with them masked"
            );
        }
        self.take_input()
    }

    /// Runs a suspended coroutine to its end: once cancelled, it cannot suspend.
    ///
    /// # Safety
    /// It is live, and is not running.
    #[inline(always)]
    unsafe fn cancel(&self) {
        self.state.set(State::Cancelled);
        // SAFETY: it is stopped at `inside`.
        unsafe { arch::resume(&self.outside, &self.inside) };
    }

    /// Must be called once after each resume.
    #[inline(always)]
    fn take_input(&self) -> Result<Input> {
        #[cfg(target_os = "none")]
        self.began_masked.set(arch::blocking_forbidden() != 0);
        self.began_unwinding.set(Native::is_unwinding());
        match self.state.get() {
            // SAFETY: `resume` has just written it.
            State::Live => Ok(unsafe { self.input.get().cast::<Input>().read() }),
            _ => Err(Error::Cancelled),
        }
    }
}

impl<Input: 'static, Output: 'static, Return: 'static> Coroutine<'static, Input, Output, Return> {
    /// Makes a coroutine on a stack from `pool`. The first [`resume`](Self::resume) starts `body`.
    ///
    /// It belongs to the caller's run, which cancels it on the way out if it is still suspended.
    /// Fails as [`spawn`](crate::spawn) does.
    ///
    /// # Panics
    ///
    /// Outside a task, where there is only [`scoped`](Self::scoped).
    #[inline]
    pub fn new(
        pool: &'static StackPool,
        body: impl FnOnce(&Suspender<Input, Output>, Input) -> Return + 'static,
    ) -> Result<Self> {
        assert!(
            scheduler().is_in_task(),
            "`Coroutine::new` must be called in a task: elsewhere, use `Coroutine::scoped`"
        );
        let coroutine = Self::prepare(pool, body, true)?;
        // SAFETY: the stack stays taken until `collect` or the run has unlinked this.
        unsafe { scheduler().clean_ups.push_back(&(*coroutine.shared).clean_up) };
        Ok(coroutine)
    }
}

impl<'a, Input: 'a, Output: 'a, Return: 'a> Coroutine<'a, Input, Output, Return> {
    /// Like [`new`](Coroutine::new), for a body that borrows, or where there is no scheduler. The
    /// coroutine is lent to `user`, and is finished before this returns.
    #[inline]
    pub fn scoped<T>(
        pool: &'static StackPool,
        body: impl FnOnce(&Suspender<Input, Output>, Input) -> Return + 'a,
        user: impl FnOnce(&mut Coroutine<'_, Input, Output, Return>) -> T,
    ) -> Result<T> {
        let mut coroutine = Self::prepare(pool, body, false)?;
        let outcome = Native::catch(|| user(&mut coroutine));
        // Finished before a panic goes on, so that its clean-up may still block.
        drop(coroutine);
        Ok(outcome.unwrap_or_else(|panic| Native::resume(panic)))
    }

    #[inline]
    fn prepare<F: FnOnce(&Suspender<Input, Output>, Input) -> Return>(
        pool: &'static StackPool,
        body: F,
        is_owned: bool,
    ) -> Result<Self> {
        Native::watch_thread();
        if arch::PAGED {
            // SAFETY: the calls are paired. On these CPUs they only refuse shadow stacks.
            unsafe {
                arch::enter();
                arch::leave();
            }
        }
        let slot = Native::stand_in(pool).take()?;
        let mut stack = slot.stack();
        let places = stack
            .carve::<Shared<Input, Output, Return>>()
            .and_then(|shared| Ok((shared, stack.carve::<F>()?)));
        // SAFETY: the slot is ours, and the room is carved from its stack.
        unsafe {
            let (shared, place) = places.inspect_err(|_| slot.release())?;
            place.write(body);
            let suspender = &raw mut (*shared).suspender;
            (&raw mut (*suspender).inside).write(Context::new());
            (&raw mut (*suspender).outside).write(Context::new());
            (&raw mut (*suspender).stack).write(stack);
            (&raw mut (*suspender).state).write(Cell::new(State::Live));
            #[cfg(target_os = "none")]
            (&raw mut (*suspender).began_masked).write(Cell::new(false));
            (&raw mut (*suspender).began_unwinding).write(Cell::new(false));
            (&raw mut (*shared).clean_up)
                .write(CleanUp::new(end_with_run::<Input, Output, Return>));
            (&raw mut (*shared).is_owned).write(is_owned);
            (&raw mut (*shared).orphan).write(Cell::new(None));
            (&raw mut (*shared).body).write(place.cast());
            // Or an overflow here would be blamed on the slot's last task.
            slot.phase.set(crate::pool::Phase::Running);
            let entry = coroutine_entry::<Input, Output, Return, F>;
            (*suspender).inside.prepare(stack.limit, stack.top, entry, shared.cast());
            Ok(Self { slot: Some(slot), shared, result: None, borrows: PhantomData })
        }
    }
}

impl<Input, Output, Return> Coroutine<'_, Input, Output, Return> {
    /// Runs the body until it suspends or returns. `input` is its argument the first time, and
    /// after that the result of its `suspend`.
    ///
    /// # Panics
    ///
    /// If the body panics, or has already ended.
    #[inline(always)]
    pub fn resume(&mut self, input: Input) -> Step<Output, Return> {
        assert!(
            !self.is_finished(),
            "this coroutine has ended: check `is_finished` before `resume`"
        );
        // SAFETY: it is stopped at `inside`, and `&mut self` keeps other resumers away. When it
        // comes back live, it has written an output; it was given an input, so it did start.
        unsafe {
            let suspender = &(*self.shared).suspender;
            suspender.input.get().cast::<Input>().write(input);
            arch::resume(&suspender.outside, &suspender.inside);
            if suspender.state.get() == State::Live {
                return Step::Suspended(suspender.output.get().cast::<Output>().read());
            }
            Step::Returned(
                self.collect().unwrap_or_else(|panic| Native::resume(panic)).unwrap_unchecked(),
            )
        }
    }

    /// Whether the body has ended, by itself or with its run.
    #[inline]
    pub fn is_finished(&self) -> bool {
        // SAFETY: the shared part lasts as long as the slot is held.
        self.slot.is_none() || unsafe { (*self.shared).suspender.state.get() != State::Live }
    }

    /// Takes what the body returned, if that is what ended an iteration. A generator that can fail
    /// reports it here.
    pub fn take_result(&mut self) -> Option<Return> {
        self.result.take()
    }

    /// Takes the outcome of a body that has just ended, and gives the stack back.
    ///
    /// # Safety
    /// That has not been done yet.
    #[inline]
    unsafe fn collect(&mut self) -> Result<Option<Return>, Panic> {
        // SAFETY: the body has written its outcome, and has left the stack.
        unsafe {
            let outcome = (*self.shared).outcome.get().read().assume_init();
            if (*self.shared).is_owned {
                scheduler().clean_ups.remove(&(*self.shared).clean_up);
            }
            self.slot.take().unwrap_unchecked().release();
            outcome
        }
    }
}

impl<Output, Return> Iterator for Coroutine<'_, (), Output, Return> {
    type Item = Output;

    #[inline(always)]
    fn next(&mut self) -> Option<Output> {
        if !self.is_finished() {
            match self.resume(()) {
                Step::Suspended(value) => return Some(value),
                Step::Returned(result) => self.result = Some(result),
            }
        }
        None
    }
}

impl<Input, Output, Return> Drop for Coroutine<'_, Input, Output, Return> {
    #[inline]
    fn drop(&mut self) {
        let Some(slot) = self.slot else { return };
        // SAFETY: the shared part lasts as long as the slot is held. If the coroutine is not live,
        // its run has cancelled it, and takes its outcome.
        let outcome = unsafe {
            let shared = &*self.shared;
            match shared.suspender.state.get() {
                State::Live => shared.suspender.cancel(),
                State::Cancelled => return shared.orphan.set(Some(slot)),
                State::Ended => return slot.release(),
            }
            self.collect()
        };
        match outcome {
            Ok(_) => {}
            Err(panic) if Native::is_unwinding() => Native::discard(panic),
            Err(panic) => Native::resume(panic),
        }
    }
}

/// Ends a coroutine that is still suspended when its run has no other task left.
///
/// # Safety
/// `clean_up` is that of such a coroutine, and has just been unlinked.
unsafe fn end_with_run<Input, Output, Return>(clean_up: *const CleanUp) {
    // SAFETY: the clean-up is the first field, and was linked, so the coroutine is suspended.
    // `prepare` exposed the stack.
    let outcome = unsafe {
        let shared: &Shared<Input, Output, Return> =
            &*ptr::with_exposed_provenance(clean_up.addr());
        shared.suspender.cancel();
        let outcome = shared.outcome.get().read().assume_init();
        shared.orphan.take().inspect(|slot| slot.release());
        outcome
    };
    drop(outcome.unwrap_or_else(|panic| Native::resume(panic)));
}

/// # Safety
/// This is the first frame of a coroutine that `prepare` has made.
unsafe extern "C" fn coroutine_entry<Input, Output, Return, F>(shared: *const ()) -> !
where
    F: FnOnce(&Suspender<Input, Output>, Input) -> Return,
{
    // SAFETY: `prepare` wrote the shared part and the closure. Nothing resumes an ended coroutine.
    unsafe {
        let shared = &*shared.cast::<Shared<Input, Output, Return>>();
        let suspender = &shared.suspender;
        let outcome = Native::catch(|| {
            let body = shared.body.cast::<F>().read();
            Some(body(suspender, suspender.take_input().ok()?))
        });
        shared.outcome.get().write(MaybeUninit::new(outcome));
        suspender.state.set(State::Ended);
        arch::abandon_stack();
        arch::suspend(&suspender.inside, &suspender.outside);
        core::hint::unreachable_unchecked()
    }
}
