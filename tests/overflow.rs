//! Stack overflows and other faults on Linux, each in a process of its own.

use cokern::{Coroutine, StackPool, Suspender, run, spawn, yield_now};
use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};
use std::{env, ptr, thread};

cokern::stack_pool!(STACKS, count = 2, size = 64 * 1024);

const CURE: &str = "pool STACKS has 65536-byte stacks, raise its size\n";

/// Runs the calling test again in a new process, where this calls `body`. Returns how that process
/// ended, and its standard error.
fn in_child(body: impl FnOnce()) -> (ExitStatus, String) {
    if env::var_os("COKERN_CHILD").is_some() {
        // SAFETY: the limit is valid.
        unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
        body();
        exit(0);
    }
    let runner = format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_RUNNER", env::consts::ARCH);
    let child = Command::new("env")
        .args(env::var(runner.to_uppercase()).unwrap_or_default().split_whitespace())
        .arg(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .env("COKERN_CHILD", "1")
        .output()
        .unwrap();
    (child.status, String::from_utf8(child.stderr).unwrap())
}

#[track_caller]
fn assert_reports(start: &str, end: &str, body: fn()) {
    let (status, errors) = in_child(body);
    assert!(errors.starts_with(&format!("cokern: stack overflow in {start}: {end}")), "{errors}");
    assert_eq!(status.signal(), Some(libc::SIGABRT));
}

#[inline(never)]
fn recurse<const FRAME: usize>() -> u8 {
    let frame = black_box([1; FRAME]);
    if frame[0] == 0 { 0 } else { black_box(recurse::<FRAME>()) + black_box(&frame)[1] }
}

fn overflow_in_a_task() {
    run(|| STACKS.reserve()?.name("deep").spawn(recurse::<64>)?.join()).unwrap();
}

fn fault_in_a_task() {
    // SAFETY: nothing is mapped there, so it faults instead of writing.
    let fault = || unsafe { ptr::without_provenance_mut::<u8>(8).write_volatile(1) };
    run(|| spawn(&STACKS, fault)?.join()).unwrap();
}

fn set_handler(signal: c_int, handler: usize, flags: c_int) {
    // SAFETY: each caller passes the flags that suit its handler.
    unsafe {
        let mut action = std::mem::zeroed::<libc::sigaction>();
        (action.sa_sigaction, action.sa_flags) = (handler, flags);
        assert_eq!(libc::sigaction(signal, &action, ptr::null_mut()), 0);
    }
}

fn exit(status: c_int) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status) }
}

#[test]
fn an_overflow_names_the_task_the_pool_and_the_size() {
    assert_reports("task 1 \"deep\"", CURE, overflow_in_a_task);
}

#[test]
fn an_overflow_is_reported_on_a_thread_with_no_signal_stack() {
    extern "C" fn body(_: *mut c_void) -> *mut c_void {
        overflow_in_a_task();
        ptr::null_mut()
    }
    assert_reports("task 1 \"deep\"", CURE, || {
        // Not the thread that installs the handler.
        run(|| ());
        let mut thread = 0;
        // SAFETY: `body` has the right signature, and the thread is joined once.
        unsafe {
            libc::pthread_create(&mut thread, ptr::null(), body, ptr::null_mut());
            libc::pthread_join(thread, ptr::null_mut());
        }
    });
}

#[test]
fn an_overflow_is_reported_in_a_coroutine_with_no_scheduler() {
    assert_reports("a coroutine", CURE, || {
        let body = |_: &Suspender<(), ()>, ()| recurse::<64>();
        Coroutine::scoped(&STACKS, body, |deep| deep.resume(())).unwrap();
    });
}

/// Later guards are of another kind than the first ones.
#[test]
fn an_overflow_is_reported_after_thousands_of_stacks() {
    assert_reports("task 1 \"many\"", "pool many has 65536-byte stacks", || {
        let pool = StackPool::map("many", 2001, 64 * 1024).unwrap();
        let _taken: Vec<_> = (0..2000).map(|_| pool.try_reserve().unwrap()).collect();
        run(|| spawn(pool, recurse::<64>)?.join()).unwrap();
    });
}

#[test]
fn names_in_the_report_stay_text() {
    let pool = r#"pool a\u{a}\u{1b}[2J has 65536-byte stacks"#;
    assert_reports(r#"task 1 "\"\\\u{d}\u{7}<b>%s{}é""#, pool, || {
        let pool = StackPool::map("a\n\x1b[2J", 1, 64 * 1024).unwrap();
        run(|| pool.reserve()?.name("\"\\\r\x07<b>%s{}é").spawn(recurse::<64>)?.join()).unwrap();
    });
}

#[test]
fn a_frame_wider_than_the_guard_does_not_reach_the_stack_below() {
    static NEIGHBOUR: AtomicPtr<[u8; 48 * 1024]> = AtomicPtr::new(ptr::null_mut());
    extern "C" fn on_abort(_: c_int) {
        // SAFETY: its task is parked.
        exit(if unsafe { &*NEIGHBOUR.load(Relaxed) }.iter().all(|&byte| byte == 0xA5) {
            7
        } else {
            8
        })
    }
    let (status, errors) = in_child(|| {
        set_handler(libc::SIGABRT, on_abort as *const () as usize, libc::SA_ONSTACK);
        run(|| {
            let below = spawn(&STACKS, || {
                let mut data = [0xA5; 48 * 1024];
                NEIGHBOUR.store(&mut data, Relaxed);
                yield_now();
                black_box(&data);
            });
            spawn(&STACKS, recurse::<140_000>)?.join().and(below?.join())
        })
        .unwrap();
    });
    assert!(errors.starts_with("cokern: stack overflow in task 2"), "{errors}");
    assert_eq!(status.code(), Some(7));
}

#[test]
fn another_fault_reaches_a_plain_handler_that_was_there() {
    extern "C" fn handler(signal: c_int) {
        exit(signal)
    }
    let (status, errors) = in_child(|| {
        set_handler(libc::SIGSEGV, handler as *const () as usize, 0);
        fault_in_a_task();
    });
    assert_eq!((status.code(), errors.as_str()), (Some(libc::SIGSEGV), ""));
}

#[test]
fn another_fault_reaches_the_handler_that_was_there_with_its_address() {
    extern "C" fn handler(_: c_int, info: &libc::siginfo_t, _: *mut c_void) {
        // SAFETY: a fault has an address.
        exit(unsafe { info.si_addr() }.addr() as c_int)
    }
    let (status, _) = in_child(|| {
        set_handler(libc::SIGSEGV, handler as *const () as usize, libc::SA_SIGINFO);
        fault_in_a_task();
    });
    assert_eq!(status.code(), Some(8));
}

#[track_caller]
fn assert_ends_as_usual(handler: usize, flags: c_int, body: fn()) {
    let (status, errors) = in_child(|| {
        set_handler(libc::SIGSEGV, handler, flags);
        body();
    });
    assert_eq!(status.signal(), Some(libc::SIGSEGV));
    assert!(!errors.contains("cokern"), "{errors}");
}

#[test]
fn with_no_handler_another_fault_ends_the_process() {
    assert_ends_as_usual(libc::SIG_DFL, 0, fault_in_a_task);
}

#[test]
fn a_one_shot_handler_is_called_only_once() {
    extern "C" fn returns(_: c_int) {}
    assert_ends_as_usual(returns as *const () as usize, libc::SA_RESETHAND, fault_in_a_task);
}

#[test]
fn a_signal_that_was_sent_is_not_lost() {
    // SAFETY: it has no preconditions.
    assert_ends_as_usual(libc::SIG_DFL, 0, || _ = run(|| unsafe { libc::raise(libc::SIGSEGV) }));
}

#[test]
fn an_overflow_of_the_first_task_is_still_reported_by_std() {
    let (status, errors) = in_child(|| _ = thread::spawn(|| run(recurse::<64>)).join());
    assert!(errors.contains("has overflowed its stack"), "{errors}");
    assert_eq!(status.signal(), Some(libc::SIGABRT));
}

#[test]
fn a_signal_with_no_room_for_its_frame_is_reported_as_an_overflow() {
    static HANDLED: AtomicBool = AtomicBool::new(false);
    extern "C" fn handler(_: c_int) {
        HANDLED.store(true, Relaxed);
    }
    /// Takes a signal at every depth, which needs far more room than the next step down.
    #[inline(never)]
    fn descend() {
        let frame = black_box([1u8; 64]);
        // SAFETY: it has no preconditions.
        unsafe { libc::raise(libc::SIGUSR1) };
        if HANDLED.swap(false, Relaxed) {
            descend();
        }
        black_box(&frame);
    }
    assert_reports("task 1 \"deep\"", CURE, || {
        set_handler(libc::SIGUSR1, handler as *const () as usize, 0);
        run(|| STACKS.reserve()?.name("deep").spawn(descend)?.join()).unwrap();
    });
}

#[test]
fn a_signal_that_std_ignores_does_not_silently_remove_the_handler() {
    // SAFETY: it has no preconditions.
    let (status, _) = in_child(|| _ = run(|| unsafe { libc::raise(libc::SIGSEGV) }));
    assert_eq!(status.signal(), Some(libc::SIGSEGV));
}
