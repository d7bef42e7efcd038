//! Waiting for the first of several things: see [`select!`](crate::select!).
//!
//! An [`Event`] describes one thing to wait for, and does nothing by itself. They come from
//! [`at`], [`after`], and the methods whose names begin with `on_`.

use crate::error::Result;
use crate::interruption::{note_new_turn, take_turns};
use crate::sched::{Task, WaitQueue, WaitReason, Waiter, dice, scheduler};
use crate::time::Instant;
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::time::Duration;
use sealed::Sources;
pub(crate) use sealed::{Record, Source};

/// Something that [`select!`](crate::select!) can wait for.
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

    /// Room for an event's `Waiter`.
    pub struct Record(pub(super) UnsafeCell<MaybeUninit<Waiter>>);

    /// # Safety
    ///
    /// `enlist` links the record into one list, and neither it nor `settle` blocks or panics.
    #[diagnostic::on_unimplemented(
        message = "`select!` cannot wait for a `{Self}`",
        label = "not an event",
        note = "write `on_recv()` for `recv()`, `select::after(..)` for `sleep(..)`, and so on"
    )]
    pub unsafe trait Source {
        fn record(&self) -> &Record;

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
        /// The caller is a task. It parks on the record and then calls `settle`, without moving
        /// `self` meanwhile.
        unsafe fn enlist(&self, waiter: &Waiter);

        /// Ends a wait. Returns whether the event has taken effect, which only the winner may.
        ///
        /// # Safety
        ///
        /// It is called once after each `enlist`, by that task. An `Event` bound lets anyone name it.
        #[inline(always)]
        unsafe fn settle(&self, has_won: bool) -> bool {
            has_won
        }
    }

    /// The events of one wait, as `(&first, (&second, ()))`, so that no call goes through a table.
    pub trait Sources: Copy {
        const COUNT: usize;
        const HAS_OUTSIDE: bool;

        /// The sum of their backlogs.
        fn backlog(self) -> usize;

        /// `Source::attempt`, for the event at `index`.
        fn attempt(self, index: u8) -> bool;

        /// Writes each record, as a sibling of `first`.
        ///
        /// # Safety
        ///
        /// The events are distinct, and in no wait.
        unsafe fn prepare(
            self,
            first: Option<&Waiter>,
            task: Option<&'static Task>,
            why: WaitReason,
        );

        /// `Source::enlist`, for the event at `index`.
        ///
        /// # Safety
        ///
        /// As for `Source`; and the records have been prepared.
        unsafe fn enlist(self, index: u8);

        /// `Source::settle`, for them all. `index` is the number of the first.
        ///
        /// # Safety
        ///
        /// They have been enlisted.
        unsafe fn settle(self, index: usize, was_granted: bool, is_alone: bool) -> Option<usize>;
    }
}

impl Record {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }

    /// `Sources::prepare` must have written it.
    #[inline(always)]
    unsafe fn get(&self) -> &Waiter {
        // SAFETY: it is written only there, while no reference to it is in use.
        unsafe { (*self.0.get()).assume_init_ref() }
    }
}

/// Waits until one of `events` has taken effect, and returns its index.
///
/// # Safety
///
/// The events are distinct, and none is in another wait: a record must not be linked twice.
#[doc(hidden)]
#[inline(always)]
pub unsafe fn wait_for_first<S: Source, Rest: Sources, const N: usize>(
    events: (&S, Rest),
    _one_for_each: [(); N],
) -> Result<usize> {
    const { assert!(N == 1 + Rest::COUNT && N <= 256) };
    scheduler().task();
    if <(&S, Rest)>::HAS_OUTSIDE {
        take_turns(|| events.backlog())?;
    }
    loop {
        // Every order is as likely, so events that are ready together, or are woken by the same
        // cause, get equal shares. This is Fisher and Yates's shuffle, cut short at a success.
        let mut order: [u8; N] = core::array::from_fn(|index| index as u8);
        let mut fraction = dice().next_fraction();
        for tried in 0..N {
            let scaled = u64::from(fraction) * (N - tried) as u64;
            let pick = (scaled >> 32) as usize;
            fraction = (scaled as u32).wrapping_add(pick as u32);
            order.swap(tried, (tried + pick).min(N - 1));
            if events.attempt(order[tried]) {
                return Ok(order[tried].into());
            }
        }
        if let Some(index) = wait_once(events, order, WaitReason::Select)? {
            if <(&S, Rest)>::HAS_OUTSIDE {
                note_new_turn();
            }
            return Ok(index);
        }
    }
}

/// Waits for one event. If that is interrupted, the event has had no effect.
#[cfg_attr(not(tiny), inline(always))]
pub(crate) fn wait_for<E: Event>(event: E, reason: WaitReason) -> Result<E::Output> {
    while !event.attempt() {
        match wait_once((&event, ()), [0], reason) {
            Ok(Some(_)) => break,
            Ok(None) => {}
            // It may have come from outside and not been delivered yet.
            Err(_) if event.attempt() => break,
            Err(error) => return Err(error),
        }
    }
    Ok(event.output())
}

/// Parks a task on `events`. Returns `None` if the winner found that another task was quicker.
#[cfg_attr(not(tiny), inline(always))]
fn wait_once<S: Source, Rest: Sources, const N: usize>(
    events: (&S, Rest),
    order: [u8; N],
    reason: WaitReason,
) -> Result<Option<usize>> {
    /// Settles the events if `park` unwinds.
    struct Unwind<Events: Sources>(Events);
    impl<Events: Sources> Drop for Unwind<Events> {
        fn drop(&mut self) {
            // SAFETY: it is made after `enlist`.
            unsafe { self.0.settle(0, false, false) };
        }
    }

    let scheduler = scheduler();
    let calm = scheduler.prepare_to_park();
    let task = scheduler.current();
    // SAFETY: the caller is a task. The events are distinct and stay borrowed, their records are
    // in no list to begin with, and `park` unlinks them.
    unsafe {
        events.prepare(None, task, reason);
        for index in order {
            events.enlist(index);
        }
        let unwind = Unwind(events);
        let outcome = scheduler.park_after(calm, events.0.record().get(), task);
        core::mem::forget(unwind);
        let winner = events.settle(0, outcome.is_ok(), Rest::COUNT == 0);
        outcome.map(|()| winner)
    }
}

impl Sources for () {
    const COUNT: usize = 0;
    const HAS_OUTSIDE: bool = false;

    #[inline(always)]
    fn backlog(self) -> usize {
        0
    }

    #[inline(always)]
    fn attempt(self, _: u8) -> bool {
        false
    }

    #[inline(always)]
    unsafe fn prepare(self, _: Option<&Waiter>, _: Option<&'static Task>, _: WaitReason) {}

    #[inline(always)]
    unsafe fn enlist(self, _: u8) {}

    #[inline(always)]
    unsafe fn settle(self, _: usize, _: bool, _: bool) -> Option<usize> {
        None
    }
}

impl<S: Source, Rest: Sources> Sources for (&S, Rest) {
    const COUNT: usize = 1 + Rest::COUNT;
    const HAS_OUTSIDE: bool = S::IS_OUTSIDE || Rest::HAS_OUTSIDE;

    #[inline(always)]
    fn backlog(self) -> usize {
        self.0.backlog().saturating_add(self.1.backlog())
    }

    #[inline(always)]
    fn attempt(self, index: u8) -> bool {
        if index == 0 || Rest::COUNT == 0 { self.0.attempt() } else { self.1.attempt(index - 1) }
    }

    #[inline(always)]
    unsafe fn prepare(self, first: Option<&Waiter>, task: Option<&'static Task>, why: WaitReason) {
        // SAFETY: as the caller promises.
        unsafe {
            self.0.record().0.get().write(MaybeUninit::new(Waiter::new(task, Some(why))));
            let waiter = self.0.record().get();
            if let Some(first) = first {
                first.add_sibling(waiter);
            }
            self.1.prepare(Some(first.unwrap_or(waiter)), task, why);
        }
    }

    #[inline(always)]
    unsafe fn enlist(self, index: u8) {
        // SAFETY: as the caller promises.
        unsafe {
            if index == 0 || Rest::COUNT == 0 {
                self.0.enlist(self.0.record().get());
            } else {
                self.1.enlist(index - 1);
            }
        }
    }

    #[inline(always)]
    unsafe fn settle(self, index: usize, was_granted: bool, is_alone: bool) -> Option<usize> {
        // SAFETY: `enlist` has written the records.
        unsafe {
            let has_won = was_granted && (is_alone || self.0.record().get().has_won());
            let is_done = self.0.settle(has_won);
            let later = self.1.settle(index + 1, was_granted, false);
            if is_done { Some(index) } else { later }
        }
    }
}

/// An event that takes effect when `attempt` succeeds, or when `queue` wakes it.
pub(crate) struct Queued<'a, F> {
    record: Record,
    queue: &'a WaitQueue,
    attempt: F,
}

impl<'a, F: Fn() -> bool> Queued<'a, F> {
    #[inline(always)]
    pub(crate) fn new(queue: &'a WaitQueue, attempt: F) -> Self {
        let record = Record::new();
        Self { record, queue, attempt }
    }
}

// SAFETY: links the record into the queue.
unsafe impl<F: Fn() -> bool> Source for Queued<'_, F> {
    fn record(&self) -> &Record {
        &self.record
    }

    fn attempt(&self) -> bool {
        (self.attempt)()
    }

    unsafe fn enlist(&self, waiter: &Waiter) {
        // SAFETY: as the caller promises.
        unsafe { self.queue.enlist(waiter, &()) };
    }
}

impl<F: Fn() -> bool> Event for Queued<'_, F> {
    type Output = ();

    fn output(self) {}
}

struct Deadline(Record, Instant);

// SAFETY: links the record into the wheel.
unsafe impl Source for Deadline {
    fn record(&self) -> &Record {
        &self.0
    }

    fn attempt(&self) -> bool {
        self.1 <= Instant::now()
    }

    unsafe fn enlist(&self, waiter: &Waiter) {
        waiter.set_deadline(self.1);
        // SAFETY: as the caller promises.
        unsafe { scheduler().arm(waiter) };
    }
}

impl Event for Deadline {
    type Output = ();

    fn output(self) {}
}

/// The event of the clock reaching `deadline`.
#[inline]
pub fn at(deadline: Instant) -> impl Event<Output = ()> {
    Deadline(Record::new(), deadline)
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
