//! Records are appended to the file that `COKERN_TRACE` names.
//!
//! Threads and processes may share it: each batch is one write, and starts by saying whose it is.

use super::report;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::fs::File;
use std::io::Write;
use std::string::String;
use std::sync::LazyLock;

pub const CAPACITY: usize = 512;

pub type Batch = String;

static FILE: LazyLock<Option<File>> = LazyLock::new(|| {
    let path = std::env::var_os("COKERN_TRACE").filter(|path| !path.is_empty())?;
    let file = File::options().create(true).append(true).open(&path);
    file.inspect_err(|error| report!("cokern: cannot trace to {path:?}: {error}")).ok()
});

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

pub fn is_on() -> bool {
    FILE.is_some() && !HAS_FAILED.load(Relaxed)
}

pub fn batch(fill: impl FnOnce(&mut Batch)) {
    let Some(mut file) = FILE.as_ref() else { return };
    let (process, thread) = (std::process::id(), std::thread::current());
    // SAFETY: it has no preconditions.
    let number = unsafe { libc::gettid() };
    let name = thread.name().unwrap_or("");
    let mut batch = std::format!("cokern-trace thread {process} {number} {name:?}\n");
    fill(&mut batch);
    if let Err(error) = file.write_all(batch.as_bytes()) {
        HAS_FAILED.store(true, Relaxed);
        report!("cokern: the trace ends here: {error}");
    }
}

macro_rules! write_line {
    ($batch:ident, $($line:tt)*) => {{
        use core::fmt::Write;
        let _ = writeln!($batch, $($line)*);
    }};
}

pub(crate) use write_line as line;
