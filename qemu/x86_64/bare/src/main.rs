//! An image made from the kernel crate alone, with its own boot code, port and stack memory.
#![no_std]
#![no_main]

mod boot;
mod port;

use cokern::{Duration, StackPool, sleep, sync::Channel};
use core::fmt::{self, Write};
use x86_64::instructions::port::Port;

/// The second serial port, as QEMU leaves it.
struct Console;

impl Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: the port only sends bytes.
        text.bytes().for_each(|byte| unsafe { Port::new(0x2f8).write(byte) });
        Ok(())
    }
}

fn sort_by_sleeping(stacks: &'static StackPool) -> cokern::Result<()> {
    let woken = &Channel::<u64, 0>::new();
    cokern::scope(|scope| {
        for number in [3, 1, 2] {
            scope.spawn(stacks, move || {
                sleep(Duration::from_millis(10 * number))?;
                Ok(woken.send(number)?)
            })?;
        }
        let order = [woken.recv()?, woken.recv()?, woken.recv()?];
        _ = writeln!(Console, "woke in the order {order:?}");
        Ok(())
    })
}

extern "C" fn main() -> ! {
    // SAFETY: `unmap` makes its pages fault, and this is the only use of the stack memory.
    let memory = unsafe {
        cokern::port::guard_stacks_with(boot::unmap);
        &mut *boot::STACK_MEMORY
    };
    let stacks = StackPool::from_memory("given", memory, 32 * 1024).unwrap();
    cokern::run_on(&port::Polled::start(), || sort_by_sleeping(stacks)).unwrap();
    exit(0)
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    _ = writeln!(Console, "{info}");
    exit(1)
}

fn exit(status: u8) -> ! {
    loop {
        // SAFETY: this is the runner's exit device.
        unsafe { Port::new(0xf4).write(0x40 | status) };
    }
}
