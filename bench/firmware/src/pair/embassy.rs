//! Two tasks, a sleep and a queue of four words, on Embassy.
#![no_std]
#![no_main]

use embassy_executor::raw::{Executor, TaskStorage};
use embassy_sync::{blocking_mutex::raw::NoopRawMutex, channel::Channel};
use harness::{consume, embassy_clock, machine};
use static_cell::{ConstStaticCell, StaticCell};

harness::two_task_program!(control_block = TaskStorage<core::future::Pending<()>>);

type Queue = Channel<NoopRawMutex, u32, 4>;

static QUEUE: ConstStaticCell<Queue> = ConstStaticCell::new(Channel::new());
static EXECUTOR: StaticCell<Executor> = StaticCell::new();

#[unsafe(export_name = "__pender")]
fn pender(_: *mut ()) {
    cortex_m::asm::sev();
}

#[embassy_executor::task]
async fn produce(queue: &'static Queue) -> ! {
    let mut value = 0;
    loop {
        embassy_time::Timer::after_millis(1).await;
        queue.send(value).await;
        value += 1;
    }
}

#[embassy_executor::task]
async fn receive(queue: &'static Queue) -> ! {
    loop {
        consume(queue.receive().await);
    }
}

#[machine::entry]
fn main() -> ! {
    embassy_clock::start();
    let (executor, queue) = (&*EXECUTOR.init(Executor::new(core::ptr::null_mut())), &*QUEUE.take());
    let (Ok(producer), Ok(receiver)) = (produce(queue), receive(queue)) else { panic!() };
    executor.spawner().spawn(producer);
    executor.spawner().spawn(receiver);
    loop {
        // SAFETY: nothing else polls.
        unsafe { executor.poll() };
        cortex_m::asm::wfe();
    }
}
