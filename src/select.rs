//! Waiting for the first of several things: see [`select!`](crate::select!).
//!
//! An [`Event`] describes one thing to wait for, and does nothing by itself. They come from
//! [`at`], [`after`], and the methods whose names begin with `on_`.

use crate::error::Result;
use crate::hint::{SHORTCUTS, unlikely};
use crate::interruption::{note_new_turn, take_turns};
use crate::kernel::{Timer, Wait, WaitQueue, WaitReason, Waiter, scheduler};
use crate::time::Instant;
use core::borrow::Borrow;
use core::marker::PhantomData;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;
pub(crate) use sealed::Source;
use sealed::Sources;

/// Something that [`select!`](crate::select!) can wait for. That macro has an example.
#[diagnostic::on_unimplemented(
    message = "`select!` cannot wait for a `{Self}`",
    label = "not an event",
    note = "write `on_recv()` for `recv()`, `select::after(..)` for `sleep(..)`, and so on"
)]
pub trait Event: Source + Sized {
    /// What the arm's pattern is matched against.
    type Output;

    /// Called only on the event that took effect.
    #[doc(hidden)]
    fn output(self) -> Self::Output;
}

mod sealed {
    use super::*;

    /// # Safety
    ///
    /// `enlist` links the waiter into one source, and neither blocks nor panics.
    #[diagnostic::on_unimplemented(
        message = "`select!` cannot wait for a `{Self}`",
        label = "not an event",
        note = "write `on_recv()` for `recv()`, `select::after(..)` for `sleep(..)`, and so on"
    )]
    pub unsafe trait Source {
        /// Whether it can become ready with no task's help.
        const IS_OUTSIDE: bool = false;

        /// For such a source, if it is ready, how many events it can hold. Otherwise zero.
        fn backlog(&self) -> usize {
            0
        }

        /// Takes effect now, if it can.
        fn attempt(&self) -> bool;

        /// Links `waiter`, right after `attempt` has failed.
        ///
        /// # Safety
        ///
        /// The caller parks on it and then calls `settle`, without moving `self` meanwhile.
        unsafe fn enlist(&self, waiter: &Waiter);

        /// Ends a wait. Returns whether the event has taken effect, which only the winner may.
        ///
        /// # Safety
        ///
        /// It is called once after each `enlist`, by that task. An `Event` bound lets anyone name it.
        #[inline]
        unsafe fn settle(&self, has_won: bool) -> bool {
            has_won
        }
    }

    /// The events of one wait, as `(&first, (&second, ()))`, so that no call goes through a table.
    /// The defaults are for the end of that list.
    pub trait Sources: Copy {
        const COUNT: usize = 0;
        const HAS_OUTSIDE: bool = false;

        /// The sum of their backlogs.
        fn backlog(self) -> usize {
            0
        }

        /// `Source::attempt`, for the event at `index`.
        fn attempt(self, _index: u8) -> bool {
            false
        }

        /// `Source::enlist`, for the event at `index` and the waiter at the same.
        ///
        /// # Safety
        ///
        /// As for `Source`.
        unsafe fn enlist(self, _index: u8, _waiters: &[Waiter]) {}

        /// `Source::settle`, for them all. Returns whether one has taken effect.
        ///
        /// # Safety
        ///
        /// As for `Source`.
        unsafe fn settle(self, _winner: usize) -> bool {
            false
        }
    }
}

impl Sources for () {}

impl<S: Source, Rest: Sources> Sources for (&S, Rest) {
    const COUNT: usize = 1 + Rest::COUNT;
    const HAS_OUTSIDE: bool = S::IS_OUTSIDE || Rest::HAS_OUTSIDE;

    #[inline]
    fn backlog(self) -> usize {
        self.0.backlog().saturating_add(self.1.backlog())
    }

    #[inline(always)]
    fn attempt(self, index: u8) -> bool {
        if index == 0 || Rest::COUNT == 0 { self.0.attempt() } else { self.1.attempt(index - 1) }
    }

    #[inline(always)]
    unsafe fn enlist(self, index: u8, waiters: &[Waiter]) {
        // SAFETY: as the caller promises.
        unsafe {
            match index == 0 || Rest::COUNT == 0 {
                true => self.0.enlist(&waiters[0]),
                false => self.1.enlist(index - 1, &waiters[1..]),
            }
        }
    }

    #[inline(always)]
    unsafe fn settle(self, winner: usize) -> bool {
        // SAFETY: as the caller promises.
        unsafe { self.0.settle(winner == 0) | self.1.settle(winner.wrapping_sub(1)) }
    }
}

/// Waits until one of `events` has taken effect, and returns its index.
///
/// # Safety
///
/// The events are distinct, and none is in another wait: a timer must not be armed twice.
#[doc(hidden)]
#[inline(always)]
pub unsafe fn wait_for_first<Events: Sources, const N: usize>(
    events: Events,
    _one_for_each: [(); N],
) -> Result<usize> {
    const { assert!(N == Events::COUNT && 0 < N && N <= 256) };
    if Events::HAS_OUTSIDE {
        take_turns(|| events.backlog())?;
    }
    loop {
        // Every order is as likely, so events that are ready together, or are woken by the same
        // cause, get equal shares. This is Fisher and Yates's shuffle, cut short at a success.
        let mut fraction = next_fraction();
        // The first try usually succeeds, and needs no table.
        let first = draw(&mut { fraction }, N);
        if SHORTCUTS && events.attempt(first as u8) {
            return Ok(first);
        }
        unlikely();
        let mut order: [u8; N] = core::array::from_fn(|index| index as u8);
        for tried in 0..N {
            order.swap(tried, (tried + draw(&mut fraction, N - tried)) % N);
            if !(SHORTCUTS && tried == 0) && events.attempt(order[tried]) {
                return Ok(order[tried].into());
            }
        }
        // SAFETY: as the caller promises.
        if let Some(index) = unsafe { wait_once(events, order, WaitReason::Select) }? {
            if Events::HAS_OUTSIDE {
                note_new_turn();
            }
            return Ok(index);
        }
    }
}

/// A fraction, in 32 binary places. Steps of the golden ratio spread evenly, even for a caller
/// that sees only every n-th; and unlike random ones, the branches on them can be predicted.
#[inline(always)]
fn next_fraction() -> u32 {
    let state = &scheduler().select_state;
    let fraction = state.load(Relaxed);
    state.store(fraction.wrapping_add(0x9E37_79B9), Relaxed);
    fraction
}

/// Takes a number below `bound` out of `fraction`, and leaves the rest of it for the next.
#[inline(always)]
fn draw(fraction: &mut u32, bound: usize) -> usize {
    let scaled = u64::from(*fraction) * bound as u64;
    *fraction = (scaled as u32).wrapping_add((scaled >> 32) as u32);
    (scaled >> 32) as usize
}

/// Waits for one event. If that is interrupted, the event has had no effect.
#[inline]
pub(crate) fn wait_for<E: Event>(event: E, reason: WaitReason) -> Result<E::Output> {
    // SAFETY: the event is owned, so it is in no other wait.
    while !event.attempt() && unsafe { wait_once((&event, ()), [0], reason) }?.is_none() {}
    Ok(event.output())
}

/// Parks the caller on `events`. Returns `None` if the winner found that another task was quicker.
///
/// # Safety
///
/// As for `wait_for_first`, and `order` holds each index once.
#[cfg_attr(not(tiny), inline(always))]
unsafe fn wait_once<const N: usize>(
    events: impl Sources,
    order: [u8; N],
    reason: WaitReason,
) -> Result<Option<usize>> {
    let wait = Wait::begin(reason)?;
    let waiters = wait.waiters::<N>();
    // SAFETY: each waiter is linked by its event, which stays borrowed.
    unsafe {
        for index in order {
            events.enlist(index, &waiters);
        }
        let winner = wait.park(&waiters).map(|()| Waiter::winner(&waiters));
        let is_done = events.settle(winner.unwrap_or(N));
        winner.map(|winner| is_done.then_some(winner))
    }
}

/// An event that takes effect when `attempt` succeeds, or when a queue of its owner's wakes it.
/// Either of those may change the payload, of which `output` makes the result.
#[inline]
pub(crate) fn queued<'a, S, P: 'a, Owned: Borrow<P>, R>(
    owner: &'a S,
    queue: impl Fn(&S) -> &WaitQueue<P>,
    payload: Owned,
    attempt: impl Fn(&S, &P) -> bool,
    output: impl FnOnce(Owned) -> R,
) -> impl Event<Output = R> {
    Queued { owner, queue, payload, attempt, output, brings: PhantomData }
}

struct Queued<'a, S, Q, P, Owned, A, O> {
    owner: &'a S,
    queue: Q,
    payload: Owned,
    attempt: A,
    output: O,
    brings: PhantomData<&'a P>,
}

// SAFETY: links the waiter into the queue.
unsafe impl<S, Q, P, Owned, A, O> Source for Queued<'_, S, Q, P, Owned, A, O>
where
    Q: Fn(&S) -> &WaitQueue<P>,
    Owned: Borrow<P>,
    A: Fn(&S, &P) -> bool,
{
    #[inline]
    fn attempt(&self) -> bool {
        (self.attempt)(self.owner, self.payload.borrow())
    }

    #[inline]
    unsafe fn enlist(&self, waiter: &Waiter) {
        // SAFETY: as the caller promises.
        unsafe { (self.queue)(self.owner).enlist(waiter, self.payload.borrow(), |_, _| true) };
    }
}

impl<S, Q, P, Owned, A, O: FnOnce(Owned) -> R, R> Event for Queued<'_, S, Q, P, Owned, A, O>
where
    Self: Source,
{
    type Output = R;

    #[inline]
    fn output(self) -> R {
        (self.output)(self.payload)
    }
}

struct Deadline(Timer);

// SAFETY: links the waiter to the timer.
unsafe impl Source for Deadline {
    fn attempt(&self) -> bool {
        self.0.deadline <= Instant::now()
    }

    unsafe fn enlist(&self, waiter: &Waiter) {
        // SAFETY: as the caller promises.
        unsafe { self.0.enlist(waiter) };
    }
}

impl Event for Deadline {
    type Output = ();

    fn output(self) {}
}

/// The event of the clock reaching `deadline`. [`select!`](crate::select!) has an example.
#[inline]
pub fn at(deadline: Instant) -> impl Event<Output = ()> {
    Deadline(Timer::new(deadline))
}

/// The event of `duration` passing, counted from this call.
#[inline]
pub fn after(duration: Duration) -> impl Event<Output = ()> {
    at(Instant::now() + duration)
}

/// Waits for the first of several [`Event`]s, and runs its arm. Exactly one takes effect.
///
/// Each arm is `pattern = event => expression`. Events that are ready together get equal shares,
/// so none starves. The value is `Ok` of the arm's; if the wait is interrupted it is that
/// error, and no event has taken effect. An arm may `break`, `continue`, `return` and use `?`.
///
/// ```
/// use cokern::select::after;
/// use cokern::sync::Channel;
/// use cokern::{Duration, Result, select};
///
/// cokern::sim::run(|| -> Result<()> {
///     let (requests, replies) = (Channel::<u32, 4>::new(), Channel::<u32, 0>::new());
///     let mut reply = Some(7);
///     let happened = select! {
///         request = requests.on_recv() => format!("request {}", request?),
///         sent = replies.on_send(&mut reply) => format!("replied: {sent:?}"),
///         () = after(Duration::from_secs(1)) => "nothing".into(),
///     }?;
///     assert_eq!((happened.as_str(), reply), ("nothing", Some(7)));
///     Ok(())
/// })
/// .unwrap();
/// ```
#[macro_export]
macro_rules! select {
    ($($pattern:pat = $event:expr => $arm:expr),+ $(,)?) => {
        $crate::__select!([] $(($pattern, $event, $arm))+)
    };
}

/// Gives each arm's event a name of its own, waits, and then branches on the winner.
#[doc(hidden)]
#[macro_export]
macro_rules! __select {
    (unit $name:ident) => { () };
    (&) => { () };
    (& $name:ident $($later:ident)*) => { (&$name, $crate::__select!(& $($later)*)) };
    ([$($named:tt)*] ($pattern:pat, $event:expr, $arm:expr) $($rest:tt)*) => {
        $crate::__select!([$($named)* (event, $pattern, $event, $arm)] $($rest)*)
    };
    ([$(($name:ident, $pattern:pat, $event:expr, $arm:expr))+]) => {{
        $(let $name = $event;)+
        // SAFETY: each event is a local of its own, or the moves below would not compile.
        let outcome = unsafe {
            $crate::__private::wait_for_first(
                $crate::__select!(& $($name)+),
                [$($crate::__select!(unit $name)),+],
            )
        };
        match outcome {
            ::core::result::Result::Err(error) => ::core::result::Result::Err(error),
            #[allow(unreachable_code, clippy::diverging_sub_expression, clippy::unit_arg)]
            ::core::result::Result::Ok(winner) => ::core::result::Result::Ok(
                $crate::__select!(winner == 0; [] $(($name, $pattern, $arm))+),
            ),
        }
    }};
    ($winner:ident == $index:expr; [$($earlier:ident)*] ($name:ident, $pattern:pat, $arm:expr)
        $(($later:ident, $later_pattern:pat, $later_arm:expr))*) => {
        if $winner == $index {
            // The losers go first, so that the arm can use what they borrowed.
            $(::core::mem::drop($earlier);)*
            $(::core::mem::drop($later);)*
            let $pattern = $crate::select::Event::output($name);
            $arm
        } else {
            $crate::__select!(
                $winner == $index + 1; [$($earlier)* $name] $(($later, $later_pattern, $later_arm))*
            )
        }
    };
    ($winner:ident == $index:expr; [$($earlier:ident)*]) => {
        ::core::unreachable!()
    };
}
