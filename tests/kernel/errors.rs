//! A scope drops the cancellation that it caused, and no other error, whatever their type.

use crate::{FOR_EVER, STACKS};
use anyhow::Context;
use cokern::{Error, Result, scope, sim, sleep};
use std::fmt::Debug;
use std::io;

type Boxed = Box<dyn std::error::Error>;

#[derive(Debug)]
#[allow(dead_code, reason = "only `Debug` reads the fields")]
enum Failure {
    Kernel(Error),
    Io(io::Error),
    Cancelled,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Kernel(error)
    }
}

/// Whether a scope reports what a child makes of its cancellation.
fn is_reported<E: From<Error> + Debug>(child: impl FnOnce(Result<()>) -> Result<(), E>) -> bool {
    let outcome = sim::run(|| {
        scope(|tasks| {
            tasks.spawn(&STACKS, || child(sleep(FOR_EVER)))?;
            Ok(tasks.cancel())
        })
    });
    outcome.is_err()
}

fn disk_full() -> io::Error {
    io::ErrorKind::StorageFull.into()
}

#[test]
fn a_cancellation_is_dropped_however_it_is_wrapped() {
    assert!(!is_reported(|stop| Ok::<_, io::Error>(stop?)));
    assert!(!is_reported(|stop| Ok::<_, Boxed>(stop?)));
    assert!(!is_reported(|stop| Ok::<_, Boxed>(stop.map_err(io::Error::from)?)));
    assert!(!is_reported(|stop| Ok::<_, anyhow::Error>(stop?)));
    assert!(!is_reported(|stop| stop.map_err(io::Error::from).context("a").context("b")));
    assert!(!is_reported(|stop| stop.map_err(Failure::Kernel)));
    assert!(!is_reported(|stop| stop.map_err(|error| Failure::Io(error.into()))));
}

#[test]
fn a_real_error_after_a_cancellation_is_reported() {
    assert!(is_reported(|_| Err(disk_full())));
    assert!(is_reported(|_| Err(io::Error::from(Error::TimedOut))));
    assert!(is_reported(|_| Err::<_, Boxed>(disk_full().into())));
    assert!(is_reported(|_| Err(disk_full()).context("saving")));
    assert!(is_reported(|stop| Err(disk_full()).context(stop.unwrap_err())));
    assert!(is_reported(|_| Err(Failure::Kernel(Error::Closed))));
    assert!(is_reported(|_| Err(Failure::Io(disk_full()))));
}

#[test]
fn an_error_that_only_reads_like_a_cancellation_is_reported() {
    assert!(is_reported(|_| Err(Failure::Cancelled)));
    assert!(is_reported(|stop| Err::<_, Boxed>(format!("not saved after {stop:?}").into())));
    assert!(is_reported(|_| Err(io::Error::other("Cancelled"))));
}
