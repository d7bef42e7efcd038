//! Boots a [`cokern`] program as a freestanding x86_64 image, with no OS, libc or allocator.
//!
//! ```ignore
//! #![no_std]
//! #![no_main]
//!
//! cokern_x86::entry!(main);
//!
//! fn main() -> cokern::Result<()> {
//!     cokern_x86::run(|| {
//!         cokern::sleep(cokern::Duration::from_millis(100))?;
//!         defmt::info!("awake");
//!         Ok(())
//!     })
//! }
//! ```
//!
//! The crate supplies the panic handler, the defmt logger and the critical-section
//! implementation. It runs on one processor, with every address mapped to itself.
#![no_std]

pub mod acpi;
mod apic;
mod boot;
mod clock;
mod console;
mod error;
mod exit;
mod fault;
mod global;
mod harness;
mod interrupt;
mod log;
pub mod memory;
mod port;
mod stack;
mod start_info;
mod vectors;

pub use console::Console;
pub use error::Error;
pub use exit::{Termination, exit};
pub use harness::{run_tests, test};
pub use interrupt::{Interrupt, Trigger};
pub use port::run;
pub use start_info::command_line;

/// Names the function that the image runs once the machine is ready.
///
/// It takes no arguments and returns a [`Termination`], which becomes the exit status.
/// It starts with interrupts enabled, on a guarded stack of 512 KiB.
#[macro_export]
macro_rules! entry {
    ($main:expr) => {
        #[unsafe(no_mangle)]
        fn cokern_x86_main() -> u8 {
            $crate::Termination::report($main())
        }
    };
}
