//! Awaiting a `Future` from blocking code.

use crate::error::Result;
use crate::interruption::{checkpoint, timeout};
use crate::kernel::{Latch, WaitReason, scheduler};
use crate::local::TaskLocal;
use crate::time::Instant;
use core::cell::Cell;
use core::pin::pin;
use core::ptr;
use core::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

/// When the innermost `block_on` is to poll again, even with no wake.
static POLL_BY: TaskLocal<Cell<Instant>> = TaskLocal::new();

/// Polls `future` until it is ready. Between polls the task waits, and others run.
///
/// Its waker may be called from an interrupt handler or another thread, and even after the task
/// has ended. If the wait is interrupted, the future is dropped; pass `&mut future` to keep it.
///
/// ```
/// assert_eq!(cokern::run(|| cokern::block_on(async { 6 * 7 })), Ok(42));
/// ```
#[inline]
pub fn block_on<F: IntoFuture>(future: F) -> Result<F::Output> {
    // This comes first: in a `Coroutine` it may suspend, and go on in another task.
    let mut future = pin!(future.into_future());
    let latch = &scheduler().task().waker;
    // SAFETY: a latch is `Sync`, and this one is in a control block, which is never freed.
    let waker = unsafe { Waker::new(ptr::from_ref(latch).cast(), &VTABLE) };
    // Whatever raised it before the first poll was about another future.
    let mut took_a_wake = latch.try_take();
    let outcome = POLL_BY.set(Cell::new(Instant::MAX), || {
        loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(output) => return Ok(output),
                Poll::Pending => took_a_wake = true,
            }
            wait_for_wake(latch)?;
        }
    });
    // Inside another's poll, that wake may have been meant for that one.
    if took_a_wake && POLL_BY.with(|outer| outer.is_some()) {
        latch.raise();
    }
    outcome
}

fn wait_for_wake(latch: &Latch) -> Result<()> {
    let poll_by = POLL_BY.with(|time| time.map_or(Instant::MAX, |time| time.replace(Instant::MAX)));
    // A future that wakes itself must neither starve other tasks nor escape a timeout.
    if latch.try_take() {
        return checkpoint();
    }
    let wait = || latch.take(WaitReason::Future);
    match poll_by {
        Instant::MAX => wait(),
        _ => timeout(poll_by - Instant::now(), wait).or_else(|_| checkpoint()),
    }
}

/// Called during a poll, has the innermost `block_on` poll again by `deadline`.
/// Returns false if `waker` is not its own: the poll might then not reach the caller.
#[cfg(feature = "embedded-hal")]
pub(crate) fn wake_at(deadline: Instant, waker: &Waker) -> bool {
    ptr::eq(waker.vtable(), &VTABLE)
        && POLL_BY.with(|time| time.map(|time| time.set(time.get().min(deadline))).is_some())
}

static VTABLE: RawWakerVTable =
    RawWakerVTable::new(|latch| RawWaker::new(latch, &VTABLE), wake, wake, |_| {});

/// # Safety
/// `latch` is the data of a waker that `block_on` has made.
unsafe fn wake(latch: *const ()) {
    // SAFETY: the waker was made from a latch that is never freed.
    unsafe { &*latch.cast::<Latch>() }.raise();
}
