//! A few threads, shared by the process, for calls that epoll cannot wait for.

use crate::interruption::shield;
use crate::kernel::{Latch, WaitReason};
use crate::platform::hosted::background::{self, block_signals, swap_signal_mask};
use crate::platform::hosted::spin::Spin;
use crate::platform::hosted::{Panic, catch, discard, resume};
use crate::platform::linux::reactor;
use core::cell::Cell;
use core::mem;
use core::mem::ManuallyDrop;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use core::time::Duration;
use std::boxed::Box;
use std::collections::BTreeMap;
use std::io::{self, IoSlice, IoSliceMut, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Once, OnceLock, PoisonError};

/// This does not count the threads whose jobs have been abandoned.
const MOST_THREADS: usize = 16;
const MOST_ABANDONED: usize = 512;
/// A thread with nothing to do for this long ends.
const LINGER: Duration = Duration::from_secs(10);

type Work<'a> = Box<dyn FnOnce() + Send + 'a>;

struct Pool {
    /// By ticket, so that an interrupted caller can take its job back.
    queue: BTreeMap<u64, (Work<'static>, Arc<Completion>)>,
    threads: usize,
    idle_threads: usize,
    abandoned: usize,
}

impl Pool {
    /// Starts a thread if that would serve one of `jobs` sooner. Fails only if there is none at all.
    fn grow_for(&mut self, jobs: usize) -> io::Result<()> {
        if jobs > self.idle_threads && self.threads < MOST_THREADS {
            match background::spawn("cokern-offload", serve) {
                Ok(()) => self.threads += 1,
                Err(error) if self.threads == 0 => return Err(error),
                Err(_) => {}
            }
        }
        Ok(())
    }
}

static POOL: Mutex<Pool> =
    Mutex::new(Pool { queue: BTreeMap::new(), threads: 0, idle_threads: 0, abandoned: 0 });
/// Counted under the lock, and watched without it.
static TICKETS: AtomicU64 = AtomicU64::new(0);
static HAS_WORK: Condvar = Condvar::new();

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The child of a `fork` has none of the threads, so it must not count on them, nor find their lock taken.
fn watch_for_forks() {
    type Held = Option<MutexGuard<'static, Pool>>;
    std::thread_local!(static HELD: ManuallyDrop<Cell<Held>> = const { ManuallyDrop::new(Cell::new(None)) });
    extern "C" fn before() {
        HELD.with(|held| held.set(Some(lock(&POOL))));
    }
    extern "C" fn in_parent() {
        HELD.with(|held| held.take());
    }
    extern "C" fn in_child() {
        if let Some(mut pool) = HELD.with(|held| held.take()) {
            mem::forget(mem::take(&mut pool.queue));
            (pool.threads, pool.idle_threads, pool.abandoned) = (0, 0, 0);
        }
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: the handlers are plain functions.
        _ = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) }
    });
}

/// Says that a job is over: to a task, and to a thread that can no longer park one.
struct Completion {
    for_task: Latch,
    for_thread: OnceLock<()>,
    /// Set, under the pool's lock, by the first of the thread and the caller to be done with the job.
    is_settled: AtomicBool,
}

fn serve() {
    let spin = Spin::new();
    let mut pool = lock(&POOL);
    loop {
        if let Some((_, (work, completion))) = pool.queue.pop_first() {
            drop(pool);
            // Only the destructor of an abandoned result can panic here.
            catch(work).unwrap_or_else(discard);
            block_signals();
            completion.for_thread.get_or_init(|| ());
            completion.for_task.raise();
            pool = lock(&POOL);
            if completion.is_settled.swap(true, Relaxed) {
                pool.abandoned -= 1;
                if pool.threads == MOST_THREADS {
                    return;
                }
                pool.threads += 1;
            }
            continue;
        }
        pool.idle_threads += 1;
        if spin.is_worth_a_try() {
            let seen = TICKETS.load(Relaxed);
            drop(pool);
            spin.until(LINGER, Duration::ZERO, || TICKETS.load(Relaxed) != seen);
            pool = lock(&POOL);
        }
        if pool.queue.is_empty() {
            spin.note_wake();
        }
        pool = HAS_WORK
            .wait_timeout_while(pool, LINGER, |pool| pool.queue.is_empty())
            .unwrap_or_else(PoisonError::into_inner)
            .0;
        pool.idle_threads -= 1;
        if pool.queue.is_empty() {
            pool.threads -= 1;
            return;
        }
    }
}

/// A job that is queued, running or over.
struct Job {
    ticket: u64,
    completion: Arc<Completion>,
    /// Whether its caller must stay for it once it has started.
    borrows: bool,
}

impl Job {
    fn submit(work: Work<'static>, borrows: bool) -> io::Result<Self> {
        watch_for_forks();
        let mut pool = lock(&POOL);
        if !borrows && pool.abandoned >= MOST_ABANDONED {
            let text = "too many abandoned calls are still running on other threads";
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, text));
        }
        let jobs = pool.queue.len() + 1;
        pool.grow_for(jobs)?;
        let completion = Arc::new(Completion {
            for_task: Latch::new(),
            for_thread: OnceLock::new(),
            is_settled: false.into(),
        });
        let ticket = TICKETS.fetch_add(1, Relaxed);
        pool.queue.insert(ticket, (work, completion.clone()));
        drop(pool);
        HAS_WORK.notify_one();
        Ok(Self { ticket, completion, borrows })
    }

    /// Takes the job back, if it has not started.
    fn withdraw(&mut self) -> bool {
        let queued = lock(&POOL).queue.remove(&self.ticket);
        self.borrows &= queued.is_none();
        queued.is_some()
    }

    /// Leaves a job that has started to its thread, and lets another take that one's place.
    fn abandon(&self) {
        let mut pool = lock(&POOL);
        if !self.completion.is_settled.swap(true, Relaxed) {
            (pool.threads, pool.abandoned) = (pool.threads - 1, pool.abandoned + 1);
            let jobs = pool.queue.len();
            // With no new thread, the queue waits for this one.
            let _ = pool.grow_for(jobs);
        }
    }

    fn wait(mut self) -> io::Result<()> {
        let completion = self.completion.clone();
        let wait = || completion.for_task.take(WaitReason::Io);
        match wait() {
            Err(error) if self.withdraw() => return Err(error.into()),
            Err(error) if !self.borrows => {
                self.abandon();
                return Err(error.into());
            }
            // If even this fails, `drop` waits.
            Err(_) => _ = shield(wait),
            Ok(()) => {}
        }
        Ok(())
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if self.completion.for_thread.get().is_none() && !self.withdraw() && self.borrows {
            self.completion.for_thread.wait();
        }
    }
}

/// # Safety
///
/// Unless `borrows`, the closure and its result are `'static`.
unsafe fn call<T: Send>(action: impl FnOnce() -> T + Send, borrows: bool) -> io::Result<T> {
    if reactor::current().is_none() {
        return Ok(action());
    }
    let outcome = Arc::new(Mutex::new(None::<Result<T, Panic>>));
    let slot = outcome.clone();
    let mask = swap_signal_mask(None);
    let work: Work<'_> = Box::new(move || {
        // A child process would inherit the pool's mask.
        swap_signal_mask(Some(&mask));
        *lock(&slot) = Some(catch(action));
    });
    // SAFETY: a job that borrows is withdrawn or over by the time that it has been dropped.
    let work = unsafe { mem::transmute::<Work<'_>, Work<'static>>(work) };
    Job::submit(work, borrows)?.wait()?;
    let outcome = lock(&outcome).take().expect("the job is over");
    Ok(outcome.unwrap_or_else(|panic| resume(panic)))
}

/// Runs `action` on another thread, while the other tasks go on. It has the caller's signal mask,
/// and its panic becomes the caller's.
///
/// Up to 16 threads are started on demand, and further calls wait in a queue. An interruption takes
/// `action` out of that queue; once started it is waited for, so it may borrow and nothing is lost.
/// Outside [`run`](crate::run) it is simply called, so under `sim` it takes no virtual time.
///
/// ```
/// let path = "Cargo.toml";
/// let text = cokern::run(|| cokern::io::offload(|| std::fs::read_to_string(path))?)?;
/// assert!(text.contains("cokern"));
/// # std::io::Result::Ok(())
/// ```
pub fn offload<T: Send>(action: impl FnOnce() -> T + Send) -> io::Result<T> {
    // SAFETY: it is declared to borrow.
    unsafe { call(action, true) }
}

/// Like [`offload`], but an interruption always ends the wait at once. If `action` has started, it
/// runs on and its result is dropped; its thread no longer counts among the 16.
///
/// Fails with `QuotaExceeded` while 512 calls that were left like that are still running.
///
/// ```
/// use cokern::{Duration, io::offload_owned, timeout};
///
/// let slow = || std::thread::sleep(Duration::from_secs(1));
/// assert!(cokern::run(|| timeout(Duration::from_millis(1), || offload_owned(slow))).is_err());
/// ```
pub fn offload_owned<T: Send + 'static>(
    action: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    // SAFETY: both are `'static`.
    unsafe { call(action, false) }
}

/// A file, or any other reader or writer, each of whose calls goes through [`offload`].
///
/// A call costs two thread switches, so move large pieces, as a `BufReader` does.
///
/// ```
/// let file = cokern::io::Offloaded(std::fs::File::open("Cargo.toml")?);
/// assert!(cokern::run(|| std::io::read_to_string(file))?.contains("cokern"));
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug)]
pub struct Offloaded<T>(pub T);

impl<T: Read + Send> Read for Offloaded<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        offload(|| self.0.read(buffer))?
    }

    fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        offload(|| self.0.read_vectored(buffers))?
    }
}

impl<T: Write + Send> Write for Offloaded<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        offload(|| self.0.write(bytes))?
    }

    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        offload(|| self.0.write_vectored(parts))?
    }

    fn flush(&mut self) -> io::Result<()> {
        offload(|| self.0.flush())?
    }
}

impl<T: Seek + Send> Seek for Offloaded<T> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        offload(|| self.0.seek(position))?
    }
}
