#![no_std]
#![no_main]

use cokern::{Duration, Error, Result, sleep, spawn, timeout};

cokern::stack_pool!(STACKS, count = 1, size = 32 * 1024);

cokern_x86::tests! {
    fn a_task_returns_its_result() -> Result<()> {
        assert_eq!(spawn(&STACKS, || 6 * 7)?.join()?, 42);
        Ok(())
    }

    fn a_timeout_ends_a_long_sleep() {
        let outcome = timeout(Duration::from_millis(1), || sleep(Duration::from_secs(60)));
        assert_eq!(outcome, Err(Error::TimedOut));
    }
}
