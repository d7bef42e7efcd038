//! Delays that let other tasks run.

use crate::{Duration, Instant, future, shield, sleep_until};
use core::task::Poll;

/// A `DelayNs` that sleeps the task.
///
/// The trait cannot report a delay cut short, so a cancellation or a timeout waits until the
/// delay is over. The async form works under [`block_on`](crate::block_on), where it can be raced
/// against other futures.
///
/// ```
/// use embedded_hal::delay::DelayNs;
///
/// cokern::sim::run(|| {
///     cokern::hal::Delay.delay_ms(5);
///     assert!(cokern::Instant::now().as_micros() >= 5_000);
/// });
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Delay;

/// The clock's present microsecond may be nearly over, so it does not count.
fn end_of(micros: u64) -> Instant {
    Instant::now() + Duration::from_micros(micros + u64::from(micros != 0))
}

fn pause(micros: u64) {
    // Under a shield, nothing can interrupt a sleep.
    let _ = shield(|| sleep_until(end_of(micros)));
}

async fn pause_async(micros: u64) {
    let end = end_of(micros);
    core::future::poll_fn(|context| {
        if Instant::now() >= end {
            return Poll::Ready(());
        }
        // A waker of another executor or combinator cannot be given to a timer, so it has to poll.
        if !future::wake_at(end, context.waker()) {
            context.waker().wake_by_ref();
        }
        Poll::Pending
    })
    .await;
}

impl embedded_hal::delay::DelayNs for Delay {
    fn delay_ns(&mut self, nanos: u32) {
        pause(nanos.div_ceil(1000).into());
    }

    fn delay_us(&mut self, micros: u32) {
        pause(micros.into());
    }

    fn delay_ms(&mut self, millis: u32) {
        pause(u64::from(millis) * 1000);
    }
}

impl embedded_hal_async::delay::DelayNs for Delay {
    async fn delay_ns(&mut self, nanos: u32) {
        pause_async(nanos.div_ceil(1000).into()).await;
    }

    async fn delay_us(&mut self, micros: u32) {
        pause_async(micros.into()).await;
    }

    async fn delay_ms(&mut self, millis: u32) {
        pause_async(u64::from(millis) * 1000).await;
    }
}
