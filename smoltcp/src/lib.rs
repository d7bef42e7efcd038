//! Blocking-style TCP for [`cokern`] tasks, over [`smoltcp`], with static buffers and no heap.
//!
//! One task [runs](Network::run) the network, and others use [`TcpListener`] and [`TcpStream`].
//! Nothing here depends on the processor: any smoltcp device that can raise a signal will do.
//!
//! ```no_run
//! use cokern_smoltcp::{Config, Device, Error, Network, Sockets, TcpListener};
//! use embedded_io::Write;
//!
//! cokern::stack_pool!(STACKS, count = 1, size = 32 * 1024);
//! static SOCKETS: Sockets<8, 4096> = Sockets::new();
//!
//! fn greet(mut card: impl Device + 'static, config: Config) -> Result<(), Error> {
//!     let network = Network::new(&SOCKETS, &mut card, config);
//!     cokern::spawn(&STACKS, move || network.run(&mut card))?.detach();
//!     let listener = TcpListener::bind(network, 80)?;
//!     loop {
//!         listener.accept()?.write_all(b"hello\n")?;
//!     }
//! }
//! ```
#![no_std]
#![forbid(unsafe_code)]

mod error;
mod network;
mod table;
mod tcp;

pub use error::Error;
pub use network::{Config, Device, Network, Sockets};
pub use smoltcp;
pub use tcp::{TcpListener, TcpStream};
