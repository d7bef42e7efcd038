//! Registers, stacks and masks.

use crate::storm::{self, SLOWDOWN};
use crate::{STACK_SIZE, STACKS};
use cokern::{Coroutine, Duration, Step, Suspender, sleep, spawn, yield_now};
use cokern_boards::{interrupts_are_masked, stack_address, with_stack_left};
use core::hint::black_box;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub fn making_kernel_objects_leaves_the_interrupt_mask_alone() {
    let make = || {
        let before = interrupts_are_masked();
        let channel = cokern::remote::Channel::<u8, 1>::new();
        channel.try_send(1).unwrap();
        cokern::remote::Signal::new().raise();
        drop((cokern::sync::Mutex::new(0), STACKS.try_reserve().unwrap()));
        a_coroutine_needs_no_scheduler();
        assert_eq!(interrupts_are_masked(), before);
    };
    make();
    critical_section::with(|_| make());
}

pub fn a_coroutine_needs_no_scheduler() {
    let body = |out: &Suspender<u32, u32>, first: u32| out.suspend(first * 2).unwrap() * 2;
    let steps = Coroutine::scoped(&STACKS, body, |doubler| [doubler.resume(1), doubler.resume(5)]);
    assert_eq!(steps, Ok([Step::Suspended(2), Step::Returned(10)]));
}

/// Mixes more values than there are registers, calling `pause` while all are live.
#[inline(always)]
fn churn(seed: u32, pause: impl Fn()) -> (u32, f32) {
    macro_rules! mix {
        ($($integer:ident $float:ident $index:literal)+) => {{
            $(let (mut $integer, mut $float) = (black_box(seed + $index), black_box((seed * $index) as f32));)+
            for round in 0..640 / SLOWDOWN {
                pause();
                $(
                    $integer = $integer.rotate_left($index) ^ round;
                    $float = $float * 0.99 + ($integer & 7) as f32;
                )+
            }
            (0 $(^ $integer)+, 0.0 $(+ $float)+)
        }};
    }
    mix!(i1 f1 1 i2 f2 2 i3 f3 3 i4 f4 4 i5 f5 5 i6 f6 6 i7 f7 7 i8 f8 8 i9 f9 9 i10 f10 10
        i11 f11 11 i12 f12 12 i13 f13 13 i14 f14 14 i15 f15 15 i16 f16 16)
}

/// Uses the FPU where the hardware saves it for a handler. riscv-rt's handlers may not.
fn multiply() {
    if cfg!(target_arch = "arm") {
        black_box(black_box(0.3f32) * black_box(7.0));
    }
}

pub fn live_values_survive_switches_and_interrupts() {
    let nap = || sleep(Duration::from_micros(20)).unwrap();
    storm::during(multiply, || {
        let yielder = spawn(&STACKS, || churn(1, yield_now)).unwrap();
        let sleeper = spawn(&STACKS, move || churn(2, nap)).unwrap();
        storm::weather(|| assert_eq!(churn(3, yield_now), churn(3, || {})));
        assert_eq!(yielder.join(), Ok(churn(1, || {})));
        assert_eq!(sleeper.join(), Ok(churn(2, || {})));
    });
}

pub fn handlers_do_not_run_on_a_nearly_full_stack() {
    /// Enough for a switch and an exception frame, but not for those and the handler.
    const LEFT: usize = if cfg!(debug_assertions) { 192 } else { 96 } * size_of::<usize>();
    static HANDLER: AtomicUsize = AtomicUsize::new(0);

    let use_stack = || {
        black_box(&mut [usize::MAX; 128][..]);
        HANDLER.store(stack_address(), Relaxed);
    };
    let crowd = || {
        let top = stack_address();
        storm::weather(|| {
            with_stack_left(LEFT, &|| {
                for _ in 0..3200 / SLOWDOWN {
                    yield_now()
                }
            })
        });
        assert!(!(top - STACK_SIZE..top).contains(&HANDLER.load(Relaxed)));
    };
    storm::during(use_stack, || {
        let tasks = [(); 2].map(|()| spawn(&STACKS, crowd).unwrap());
        tasks.into_iter().for_each(|task| task.join().unwrap());
    });
}

/// An interrupt that leaves the FPU alone only reserves room for its registers, and the next
/// use of the FPU must not fill that room in a stack that has since been given up.
pub fn nothing_writes_to_the_stack_of_a_task_that_used_the_fpu_and_ended() {
    let mut dead = 0..0;
    storm::during(
        || {},
        || {
            let task = || {
                storm::weather(|| _ = black_box(churn(4, || {})));
                stack_address()
            };
            let top = spawn(&STACKS, task).unwrap().join().unwrap();
            dead = cokern_boards::stack_limit(top)..top;
        },
    );
    // SAFETY: the words are a static's, and no task is using them.
    let read = |address| unsafe { (address as *const u32).read_volatile() };
    let digest = || dead.clone().step_by(4).fold(0u32, |sum, at| sum.rotate_left(1) ^ read(at));
    let before = digest();
    storm::during(multiply, || storm::weather(|| _ = black_box(churn(5, yield_now))));
    assert_eq!(digest(), before);
}
