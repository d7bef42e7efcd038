//! Two tasks, a sleep and a queue of four words, on lilos.
#![no_std]
#![no_main]

use core::{convert::Infallible, mem::MaybeUninit, pin::Pin};
use harness::{consume, machine};
use lilos::time::{Millis, initialize_sys_tick, sleep_for};
use lilos::{exec, spsc::Queue};
use static_cell::{ConstStaticCell, StaticCell};

type Task<'a> = Pin<&'a mut dyn Future<Output = Infallible>>;

harness::two_task_program!(control_block = Task<'static>);

static STORAGE: ConstStaticCell<[MaybeUninit<u32>; 5]> =
    ConstStaticCell::new([MaybeUninit::uninit(); 5]);
static QUEUE: StaticCell<Queue<u32>> = StaticCell::new();

#[machine::entry]
fn main() -> ! {
    // SAFETY: nothing else uses SysTick.
    initialize_sys_tick(&mut unsafe { cortex_m::Peripherals::steal() }.SYST, machine::HZ);
    let (mut pusher, mut popper) = QUEUE.init(Queue::new(STORAGE.take())).split();
    // lilos keeps its futures on the main stack, so they are not counted as RAM.
    let produce: Task = core::pin::pin!(async {
        let mut value = 0;
        loop {
            sleep_for(Millis(1)).await;
            pusher.reserve().await.push(value);
            value += 1;
        }
    });
    let receive: Task = core::pin::pin!(async {
        loop {
            consume(popper.pop().await);
        }
    });
    exec::run_tasks(&mut [produce, receive], exec::ALL_TASKS)
}
