//! corosensei: a bare coroutine, with no scheduler.

use corosensei::{Coroutine, CoroutineResult};

fn main() {
    if harness::start().0.name != "coroutine" {
        harness::unsupported();
    }
    let mut coroutine = Coroutine::<u64, u64, ()>::new(|yielder, mut input| {
        loop {
            input = yielder.suspend(input + 1);
        }
    });
    let mut value = 0;
    for _ in harness::rounds() {
        let CoroutineResult::Yield(output) = coroutine.resume(value) else { unreachable!() };
        value = output;
    }
    harness::add_ticks(value);
    harness::finish()
}
