//! Stacks take memory only while they need it.

use crate::{alone, status};
use cokern::{Duration, StackPool, run, sleep, spawn, yield_now};
use std::hint::black_box;

#[test]
fn idle_stacks_go_back_to_the_os_and_busy_ones_do_not() {
    alone(|| {
        let pool = StackPool::map("spike", 400, 256 * 1024).unwrap();
        let before = status("RssAnon:");
        let grown_mib = || status("RssAnon:").saturating_sub(before) / 1024;
        let deep = |pause: fn()| {
            let mut ballast = [7u8; 100 * 1024];
            black_box(&mut ballast);
            pause();
            assert!(black_box(&ballast).iter().all(|&byte| byte == 7));
        };
        run(|| {
            let parked = spawn(pool, move || deep(|| _ = sleep(crate::FOR_EVER))).unwrap();
            (1..400).for_each(|_| spawn(pool, move || deep(yield_now)).unwrap().detach());
            yield_now();
            assert!(grown_mib() >= 35);
            let mut pauses = (0..600).map(|_| sleep(Duration::from_millis(100)));
            assert!(pauses.any(|_| grown_mib() < 4), "{} MiB stayed", grown_mib());
            parked.cancel();
            assert_eq!(parked.join(), Ok(()));
            assert_eq!(spawn(pool, move || deep(yield_now)).unwrap().join(), Ok(()));
        });
    });
}

#[test]
fn a_mark_outlasts_the_memory_of_its_stack() {
    alone(|| {
        let pool = StackPool::map("deep", 1, 16 << 20).unwrap();
        run(|| spawn(pool, || _ = black_box(&mut [1u8; 8 << 20]))?.join()).unwrap();
        let (mark, resident) = (pool.stack_used(), status("RssAnon:"));
        let mut pauses = (0..600).map(|_| std::thread::sleep(Duration::from_millis(100)));
        assert!(pauses.any(|()| status("RssAnon:") + 7 * 1024 < resident));
        assert!(mark >= 8 << 20 && pool.stack_used() == mark);
    });
}

#[test]
fn a_static_pool_takes_no_huge_pages() {
    cokern::stack_pool!(LARGE, count = 64, size = 256 * 1024);
    let local = || std::ptr::from_ref(black_box(&black_box(0u8))).addr();
    let address = run(|| spawn(&LARGE, local)?.join()).unwrap();
    let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
    let holds_it = |line: &str| {
        let hex = |text| usize::from_str_radix(text, 16).ok();
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some((hex(start)?..hex(end)?).contains(&address))
    };
    let mut lines = maps.lines().skip_while(|line| holds_it(line) != Some(true));
    let flags = lines.find(|line| line.starts_with("VmFlags:")).unwrap();
    let has_huge_pages = std::fs::exists("/sys/kernel/mm/transparent_hugepage").unwrap();
    assert_eq!(flags.contains(" nh"), has_huge_pages, "{flags}");
}
