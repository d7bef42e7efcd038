//! An ordering bug that the default order hides, and a search over seeds finds.
//!
//! The sender counts on the receiver being asleep on the condition variable before it notifies.
//! That is so if tasks start in the order spawned, and only then.
use cokern::sync::{Condvar, Mutex};
use cokern::{Duration, Result, scope, sim, timeout};

cokern::stack_pool!(STACKS, count = 2, size = 256 * 1024);

fn hand_over(checks_first: bool) -> Result<()> {
    let (mailbox, arrived) = (Mutex::new(None), Condvar::new());
    let receive = || {
        let mut letter = mailbox.lock()?;
        letter = match checks_first {
            false => arrived.wait(letter)?, // the bug: the letter may be there already
            true => arrived.wait_while(letter, |letter| letter.is_none())?,
        };
        assert_eq!(*letter, Some("hello"));
        Ok(())
    };
    scope(|tasks| {
        tasks.spawn(&STACKS, || timeout(Duration::from_secs(1), receive))?;
        tasks.spawn(&STACKS, || {
            *mailbox.lock()? = Some("hello");
            arrived.notify_one();
            Ok(())
        })
    })
}

fn main() {
    println!("in the default order: {:?}", sim::run(|| hand_over(false)));

    let search = std::panic::catch_unwind(|| sim::explore(0..1000, || hand_over(false)));
    assert!(search.is_err(), "the search should have found the bug");

    sim::explore(0..1000, || hand_over(true));
    println!("once fixed, it passes under 1000 seeds");
}
