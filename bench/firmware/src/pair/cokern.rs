//! Two tasks on 256-byte stacks, a sleep and a queue of four words.
#![no_std]
#![no_main]

use cokern::{Duration, Result, sleep, spawn, sync::Channel};
use harness::{consume, machine};
use static_cell::StaticCell;

// A slot is the control block and all else that the kernel keeps for one task.
harness::two_task_program!(control_block = cokern::__private::Slot);

cokern::stack_pool!(STACKS, count = 2, size = 256);
static QUEUE: StaticCell<Channel<u32, 4>> = StaticCell::new();

fn produce(queue: &Channel<u32, 4>) -> Result<()> {
    let mut value = 0;
    loop {
        sleep(Duration::from_millis(1))?;
        queue.send(value)?;
        value += 1;
    }
}

fn receive(queue: &Channel<u32, 4>) -> Result<()> {
    loop {
        consume(queue.recv()?);
    }
}

#[machine::entry]
fn main() -> ! {
    let port = cokern::systick_port!(machine::HZ);
    let queue = &*QUEUE.init_with(Channel::new);
    cokern::run_forever(&port, || {
        spawn(&STACKS, || produce(queue))?.detach();
        spawn(&STACKS, || receive(queue))?.detach();
        Ok(())
    })
}
