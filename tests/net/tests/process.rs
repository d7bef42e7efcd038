//! Tests that change or use up what the whole process shares, and so take turns.

use cokern::io::{offload, offload_owned};
use cokern::net::{TcpListener, TcpStream, ToSocketAddrs, UnixStream};
use cokern::{Duration, Error, scope, timeout};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::cell::Cell;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, RwLock};

const BRIEF: Duration = Duration::from_millis(20);

cokern::stack_pool!(STACKS, count = 64, size = 128 * 1024);

fn run_alone(test: impl FnOnce() -> io::Result<()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    cokern::run(|| timeout(Duration::from_secs(60), test)).unwrap();
}

/// Connects twenty clients, each of which sends its number.
fn queue_clients(listener: &TcpListener) -> io::Result<Vec<TcpStream>> {
    let connect = |number| {
        let mut client = TcpStream::connect(listener.local_addr()?)?;
        client.write_all(&[number]).map(|()| client)
    };
    (0..20).map(connect).collect()
}

/// Keeps the connection for a while, and sends the number back.
fn answer(mut stream: TcpStream) -> io::Result<()> {
    let mut number = [0];
    stream.read_exact(&mut number)?;
    cokern::sleep(BRIEF)?;
    stream.write_all(&number)
}

fn expect_answers(clients: &[TcpStream]) -> io::Result<()> {
    for (number, client) in (0..).zip(clients) {
        assert_eq!(io::read_to_string(client)?.as_bytes(), [number]);
    }
    Ok(())
}

/// How often this thread has gone to sleep.
fn sleeps() -> i64 {
    // SAFETY: all zeros is a valid record, which the call fills in.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nvcsw
    }
}

#[test]
fn a_full_descriptor_table_slows_accepting_and_drops_nothing() {
    run_alone(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let (clients, limit) = (queue_clients(&listener)?, getrlimit(Resource::Nofile));
        setrlimit(Resource::Nofile, Rlimit { current: Some(128), ..limit })?;
        let mut ballast = Vec::from_iter(std::iter::from_fn(|| listener.try_clone().ok()));

        let (before, wait) = (sleeps(), Duration::from_secs(1));
        assert_eq!(timeout(wait, || listener.accept()).unwrap_err().kind(), ErrorKind::TimedOut);
        assert!((1..100).contains(&(sleeps() - before)), "it backs off, and does not spin");

        ballast.truncate(ballast.len() - 3);
        scope(|tasks| {
            for stream in listener.incoming().take(clients.len()) {
                tasks.spawn(&STACKS, || answer(stream?))?;
            }
            expect_answers(&clients)
        })?;
        Ok(setrlimit(Resource::Nofile, limit)?)
    });
}

#[test]
fn a_full_pool_slows_accepting_and_drops_nothing() {
    cokern::stack_pool!(FEW, count = 3, size = 128 * 1024);
    run_alone(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let clients = queue_clients(&listener)?;
        for _ in &clients {
            let (task, (stream, _)) = (FEW.reserve()?, listener.accept()?);
            task.spawn(|| answer(stream))?.detach();
        }
        expect_answers(&clients)
    });
}

#[test]
fn writing_to_a_closed_peer_raises_no_sigpipe() {
    run_alone(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let mut tcp = TcpStream::connect(listener.local_addr()?)?;
        drop(listener.accept()?);
        let (mut unix, _) = UnixStream::pair()?;
        // SAFETY: no handler is involved.
        let ignoring = unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        for stream in [&mut tcp as &mut dyn Write, &mut unix] {
            while stream.write(b"x").is_ok() {}
            assert_eq!(stream.write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);
            let vectored = stream.write_vectored(&[IoSlice::new(b"x")]);
            assert_eq!(vectored.unwrap_err().kind(), ErrorKind::BrokenPipe);
        }
        // SAFETY: as above.
        unsafe { libc::signal(libc::SIGPIPE, ignoring) };
        Ok(())
    });
}

#[test]
fn signals_do_not_end_a_wait_in_a_task_or_outside_one() {
    static HANDLED: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: libc::c_int) {
        HANDLED.fetch_add(1, SeqCst);
    }
    run_alone(|| {
        // SAFETY: the handler only counts. Linux never restarts epoll_wait or ppoll after one.
        unsafe { libc::signal(libc::SIGUSR1, count as *const () as libc::sighandler_t) };
        for is_task in [false, true] {
            let (mut near, mut far) = UnixStream::pair()?;
            let mut read = move || far.read(&mut [0]);
            let reader =
                std::thread::spawn(move || if is_task { cokern::run(read) } else { read() });
            HANDLED.store(0, SeqCst);
            while HANDLED.load(SeqCst) < 20 && !reader.is_finished() {
                // SAFETY: the thread has not been joined.
                unsafe { libc::pthread_kill(reader.as_pthread_t(), libc::SIGUSR1) };
                cokern::sleep(Duration::from_millis(1))?;
            }
            near.write_all(b"x")?;
            assert_eq!(reader.join().unwrap()?, 1);
        }
        Ok(())
    });
}

#[test]
fn the_offload_pool_is_bounded_and_name_lookups_wait_in_its_line() {
    run_alone(|| {
        let (gate, started, finished) = (RwLock::new(()), AtomicUsize::new(0), Cell::new(0));
        scope(|tasks| {
            let closed = gate.write();
            for _ in 0..40 {
                tasks.spawn(&STACKS, || {
                    offload(|| (started.fetch_add(1, SeqCst), gate.read().is_ok()))?;
                    finished.set(finished.get() + 1);
                    io::Result::Ok(())
                })?;
            }
            cokern::poll_until(|| started.load(SeqCst) >= 16)?;
            let lookup = timeout(BRIEF, || TcpListener::bind("localhost:0"));
            assert_eq!(lookup.unwrap_err().downcast().ok(), Some(Error::TimedOut));
            assert_eq!("127.0.0.1:80".to_socket_addrs()?.len(), 1);
            assert!(timeout(BRIEF, || offload(|| started.fetch_add(1000, SeqCst))).is_err());
            assert_eq!(started.load(SeqCst), 16);
            drop(closed);
            Ok(())
        })?;
        assert_eq!((started.into_inner(), finished.get()), (40, 40));
        Ok(())
    });
}

#[test]
fn a_job_has_its_callers_signal_mask_and_an_idle_thread_takes_no_signal() {
    fn mask(thread: &std::path::Path) -> io::Result<u64> {
        let status =
            std::fs::read_to_string(std::path::Path::new("/proc").join(thread).join("status"))?;
        let digits = status.lines().find_map(|line| line.strip_prefix("SigBlk:")).unwrap();
        Ok(u64::from_str_radix(digits.trim(), 16).unwrap())
    }
    run_alone(|| {
        let own =
            || std::fs::read_link("/proc/thread-self").and_then(|path| Ok((mask(&path)?, path)));
        let (during, thread) = offload_owned(own)??;
        assert_eq!(during, own()?.0);
        assert_ne!(mask(&thread)? & 1 << (libc::SIGINT - 1), 0);
        Ok(())
    });
}

#[test]
fn abandoned_calls_hold_up_no_other_and_are_limited() {
    static GATE: RwLock<()> = RwLock::new(());
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    let stuck = || (STARTED.fetch_add(1, SeqCst), GATE.read().is_ok());
    run_alone(|| {
        let closed = GATE.write();
        for count in 1..=512 {
            let caller = cokern::spawn(&STACKS, move || offload_owned(stuck))?;
            cokern::poll_until(|| STARTED.load(SeqCst) == count)?;
            caller.cancel();
            assert!(caller.join()?.is_err());
            if count == 16 {
                TcpListener::bind("localhost:0")?;
            }
        }
        assert_eq!(offload(|| 7)?, 7);
        assert_eq!(offload_owned(|| 7).unwrap_err().kind(), ErrorKind::QuotaExceeded);
        drop(closed);
        Ok(cokern::poll_until(|| offload_owned(|| ()).is_ok())?)
    });
}
