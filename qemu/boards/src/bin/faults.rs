//! Mistakes that must stop the firmware with the right message. `-append` names one.
#![no_std]
#![no_main]

use cokern::port::Port;
use cokern::{Coroutine, Duration, Instant, Suspender, run_on, sleep, yield_now};
use cokern_boards::{interrupt_after, stack_address, with_stack_left};
use core::hint::black_box;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

cokern::stack_pool!(SMALL, count = 2, size = 2048);

/// Recurses in small frames, calling `step` in each.
#[inline(never)]
fn dive(depth: u32, step: fn()) -> u32 {
    step();
    if depth == 0 { 0 } else { black_box(dive(depth - 1, step)) + 1 }
}

fn overflow() {
    dive(u32::MAX, yield_now);
}

/// Goes a little past the end of the stack, and comes back before the next switch.
fn overflow_briefly() {
    with_stack_left(0, &|| {});
    defmt::println!("the task went on");
}

fn overflow_masked() {
    critical_section::with(|_| overflow_briefly());
}

/// Stays within the stack, but leaves no room for the frame that an interrupt pushes.
fn overflow_by_interrupt() {
    interrupt_after(Duration::from_millis(5), || {});
    let limit = cokern_boards::stack_limit(stack_address());
    cokern_boards::wait_with_stack_pointer(limit + 8);
}

fn overflow_in_handler() {
    static TOP: AtomicUsize = AtomicUsize::new(0);
    fn handler() {
        // Just past the end of the default handler stack, since RAM may start right below its guard.
        cokern_boards::descend_to(TOP.load(Relaxed) - 512 * size_of::<usize>(), &|| {});
    }
    TOP.store(cokern_boards::handler_stack_top(), Relaxed);
    interrupt_after(Duration::ZERO, handler);
    sleep(Duration::from_millis(5)).unwrap();
}

/// Gives the main stack an end, and has the first task go a little past it and come back.
fn overflow_main_stack(port: &Plain) -> ! {
    let end = stack_address() - 1024 * size_of::<usize>();
    // SAFETY: that much of the main stack is free, and nothing runs yet.
    unsafe { cokern::port::guard_main_stack(core::ptr::with_exposed_provenance_mut(end)) };
    run_on(port, || {
        cokern::spawn(&SMALL, yield_now).unwrap().join().unwrap();
        defmt::println!("the first task is back");
        cokern_boards::descend_to(end, &|| {});
        defmt::println!("the task went on");
        yield_now();
    });
    cokern_boards::finish()
}

fn block_in_handler() {
    interrupt_after(Duration::ZERO, yield_now);
    sleep(Duration::from_millis(5)).unwrap();
}

fn block_masked() {
    critical_section::with(|_| yield_now());
}

/// Starts a coroutine that suspends in a critical section, and is then dropped.
fn suspend_in_section(start: fn(&mut dyn FnMut())) {
    let body = |out: &Suspender<(), ()>, ()| critical_section::with(|_| out.suspend(()));
    Coroutine::scoped(&SMALL, body, |coroutine| start(&mut || _ = coroutine.resume(()))).unwrap();
}

/// Where a debugger stops to take a backtrace.
#[unsafe(no_mangle)]
#[inline(never)]
fn backtrace_from_here() {
    black_box(());
}

/// The least that a user's own port would do. Every check must work with that.
struct Plain(cokern_boards::Port);

// SAFETY: the board's port does all but `idle`, which may return early.
unsafe impl Port for Plain {
    fn now(&self) -> Instant {
        self.0.now()
    }

    fn set_alarm(&self, deadline: Instant) {
        self.0.set_alarm(deadline);
    }

    fn idle(&self, _deadline: Instant) {}
}

#[cokern_boards::entry]
fn main() -> ! {
    let port = Plain(cokern_boards::port());
    let mistake: fn() = cokern_boards::with_argument(|name| match name {
        "overflow" => overflow,
        "overflow-briefly" => overflow_briefly,
        "overflow-masked" => overflow_masked,
        "overflow-by-interrupt" => overflow_by_interrupt,
        "overflow-in-handler" => overflow_in_handler,
        "overflow-main" => overflow_main_stack(&port),
        "overflow-in-coroutine" => {
            let body = |_: &Suspender<(), ()>, ()| overflow_briefly();
            Coroutine::scoped(&SMALL, body, |it| it.resume(())).unwrap();
            cokern_boards::finish()
        }
        "coroutine-in-handler" => {
            static DONE: cokern::remote::Signal = cokern::remote::Signal::new();
            interrupt_after(Duration::ZERO, || {
                let body = |_: &Suspender<(), ()>, ()| DONE.raise();
                Coroutine::scoped(&SMALL, body, |it| it.resume(())).unwrap();
            });
            while !DONE.try_wait() {}
            yield_now
        }
        "suspend-masked" => {
            suspend_in_section(|resume| resume());
            cokern_boards::finish()
        }
        "resume-unmasked" => {
            suspend_in_section(|resume| critical_section::with(|_| resume()));
            cokern_boards::finish()
        }
        "block-in-handler" => block_in_handler,
        "block-masked" => block_masked,
        "undefined-instruction" => cokern_boards::undefined_instruction,
        "wild-jump" => cokern_boards::wild_jump,
        "backtrace" => || _ = dive(0, backtrace_from_here),
        _ => panic!("no mistake is called {name:?}"),
    });
    run_on(&port, || {
        // The mistake is made on the upper stack, above a neighbour's.
        let _neighbour = SMALL.try_reserve().unwrap();
        let task = SMALL.try_reserve().unwrap().name("careless").spawn(mistake);
        task.unwrap().join().unwrap();
    });
    cokern_boards::finish()
}
