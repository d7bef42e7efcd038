//! A backtrace names the frames of the stack that it is taken on, and ends at that stack's entry.

use cokern::{Coroutine, Duration, Instant, Step, Suspender, sim, sleep, spawn};
use std::backtrace::Backtrace;
use std::hint::black_box;
use std::sync::mpsc;

cokern::stack_pool!(STACKS, count = 1, size = 512 * 1024);

/// The functions that are on the stack, innermost first.
#[inline(never)]
fn frames() -> Vec<String> {
    let text = Backtrace::force_capture().to_string();
    let name = |line: &str| {
        let (number, name) = line.trim().split_once(": ")?;
        number.parse::<u32>().ok().map(|_| name.to_string())
    };
    text.lines().filter_map(name).collect()
}

#[inline(never)]
fn landmark<T>(action: impl FnOnce() -> T) -> T {
    black_box(action())
}

#[track_caller]
fn assert_ends_at(entry: &str, frames: &[String]) {
    let [.., last_but_one, last] = frames else { panic!("{frames:#?}") };
    assert!(last_but_one.contains(entry) && last.contains("start"), "{frames:#?}");
    assert!(frames.iter().any(|frame| frame.contains("landmark")), "{frames:#?}");
}

/// The hook must be set before any stack is taken, so this is the only test here.
#[test]
fn backtraces_are_whole() {
    let (sender, taken) = mpsc::channel();
    let (in_hook, report) = (sender.clone(), std::panic::take_hook());
    std::panic::set_hook(Box::new(move |info| match info.payload().is::<()>() {
        true => in_hook.send(frames()).unwrap(),
        false => report(info),
    }));
    let in_a_task = |body: Box<dyn FnOnce()>| {
        let _ = sim::run(|| spawn(&STACKS, || landmark(body))?.join());
        assert_ends_at("task_entry", &taken.try_recv().unwrap());
    };

    let after_a_switch = sender.clone();
    in_a_task(Box::new(move || {
        cokern::yield_now();
        after_a_switch.send(frames()).unwrap()
    }));
    // These two run on other stacks, and lead back to the task's.
    in_a_task(Box::new(|| std::panic::panic_any(())));
    in_a_task(Box::new(move || {
        sim::interrupt_at(Instant::from_micros(1), move || sender.send(frames()).unwrap());
        sleep(Duration::from_secs(1)).unwrap()
    }));

    let body = |_: &Suspender<(), ()>, ()| landmark(frames);
    let step = Coroutine::scoped(&STACKS, body, |it| it.resume(())).unwrap();
    let Step::Returned(frames) = step else { panic!("it suspended") };
    assert_ends_at("coroutine_entry", &frames);
}
