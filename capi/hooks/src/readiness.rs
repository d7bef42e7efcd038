//! Waiting for any of several descriptors.

use crate::descriptor::{self, Descriptor};
use crate::patience::Patience;
use crate::task::{Outcome, take_turns};
use cokern::io::Interest;
use libc::{POLLERR, POLLHUP, POLLOUT, POLLWRBAND, POLLWRNORM, c_short, pollfd};
use std::rc::Rc;

/// What to wait for, for a change in `poll`'s `events`. An error or a hang-up ends either wait.
fn interests(events: c_short) -> impl Iterator<Item = Interest> {
    const WRITING: c_short = POLLOUT | POLLWRNORM | POLLWRBAND;
    let writes = events & WRITING != 0;
    let reads = !writes || events & !(WRITING | POLLERR | POLLHUP) != 0;
    [reads.then_some(Interest::Read), writes.then_some(Interest::Write)].into_iter().flatten()
}

/// Calls `probe`, which must not block, until it counts something or the time is up.
///
/// In between it parks until there is news of a descriptor that `wanted` lists, or only for a
/// moment if it `must_probe_often`. The answer is always the probe's, and so libc's own.
pub fn wait_for_any<W: IntoIterator<Item = pollfd>>(
    mut probe: impl FnMut() -> Outcome,
    wanted: impl Fn() -> W,
    patience: &mut Patience,
    must_probe_often: bool,
) -> Outcome {
    take_turns()?;
    loop {
        match probe()? {
            0 if patience.remaining().is_none_or(|time| !time.is_zero()) => {}
            count => return Ok(count),
        }
        let open = wanted()
            .into_iter()
            .filter_map(|wanted| Some((Descriptor::get(wanted.fd)?, wanted.events)));
        let descriptors: Vec<_> = open.collect();
        let outcome = match must_probe_often {
            true => patience.pause(),
            false => {
                let waits = descriptors.iter().flat_map(|(descriptor, events)| {
                    interests(*events).map(|interest| (&**descriptor, interest))
                });
                descriptor::wait_for_news(&waits.collect::<Vec<_>>(), patience)
            }
        };
        if !cfg!(feature = "interpose") {
            // Without hooks nobody would hear of a `close`, so nothing is kept for later.
            let is_last_waiter = |descriptor: &Rc<Descriptor>| Rc::strong_count(descriptor) == 2;
            for (descriptor, _) in descriptors.iter().filter(|(one, _)| is_last_waiter(one)) {
                descriptor::forget(descriptor.number);
            }
        }
        match outcome {
            Ok(()) | Err(libc::EAGAIN) => {}
            Err(code) => return Err(code),
        }
    }
}
