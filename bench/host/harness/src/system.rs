//! What the meter asks of Linux.

use std::sync::OnceLock;

/// The cores that this process was allowed before it pinned itself, last first.
static CORES: OnceLock<Vec<usize>> = OnceLock::new();

fn pin(choice: usize) {
    // SAFETY: an all-zero `cpu_set_t` is an empty set, and each call is given the set's true size.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        let cores = CORES.get_or_init(|| {
            assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
            (0..libc::CPU_SETSIZE as usize)
                .rev()
                .filter(|&core| libc::CPU_ISSET(core, &set))
                .collect()
        });
        libc::CPU_ZERO(&mut set);
        libc::CPU_SET(cores[choice % cores.len()], &mut set);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
    }
}

/// Pins this thread, and the threads that it starts later, to one core.
pub fn pin_to_first_core() {
    pin(0);
}

pub fn move_to_second_core() {
    pin(1);
}

/// Has SIGALRM end the process after so many seconds.
pub fn limit_time(seconds: u32) {
    // SAFETY: `alarm` touches no memory.
    unsafe { libc::alarm(seconds) };
}

pub fn nanoseconds(clock: libc::clockid_t) -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    assert_eq!(unsafe { libc::clock_gettime(clock, &mut time) }, 0);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

/// Resident anonymous memory. `smaps_rollup` walks the page tables, so unlike `statm` it is exact.
pub fn resident_bytes() -> f64 {
    let text = std::fs::read_to_string("/proc/self/smaps_rollup").expect("/proc is mounted");
    let field = text.lines().find_map(|line| line.strip_prefix("Anonymous:")?.strip_suffix("kB"));
    field.and_then(|kibibytes| kibibytes.trim().parse::<f64>().ok()).expect("an Anonymous line")
        * 1024.0
}

/// Exits without running destructors, which in some runtimes wait for every task.
pub fn exit_at_once() -> ! {
    // SAFETY: `_exit` touches no memory.
    unsafe { libc::_exit(0) }
}
