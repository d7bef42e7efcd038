//! Virtio devices for a [`cokern_x86`] image, on PCI or on `microvm`'s memory-mapped bus.
//!
//! [`Net`] is the network card, ready for smoltcp. Any other driver of `virtio-drivers` can be
//! built from [`find`] and [`Dma`].
#![no_std]

mod bus;
mod dma;
mod net;

pub use bus::{Found, find};
pub use dma::Dma;
pub use net::Net;
