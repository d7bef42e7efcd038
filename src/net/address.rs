//! Addresses, and names that are looked up off the scheduler's thread.

use crate::io::offload_owned;
use std::borrow::ToOwned;
use std::io::{self, ErrorKind};
use std::net::{self, IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::string::String;
use std::vec;

/// [`std::net::ToSocketAddrs`], for the same types. Other tasks run during a name lookup, and an
/// interruption ends the wait for it.
pub trait ToSocketAddrs {
    /// The addresses.
    type Iter: Iterator<Item = SocketAddr>;

    /// Resolves it.
    fn to_socket_addrs(&self) -> io::Result<Self::Iter>;
}

macro_rules! needs_no_lookup {
    ($($type:ty),*) => {$(
        #[allow(clippy::extra_unused_lifetimes)]
        impl<'a> ToSocketAddrs for $type {
            type Iter = <Self as net::ToSocketAddrs>::Iter;

            fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
                net::ToSocketAddrs::to_socket_addrs(self)
            }
        }
    )*};
}

needs_no_lookup!(SocketAddr, SocketAddrV4, SocketAddrV6, &'a [SocketAddr]);
needs_no_lookup!((IpAddr, u16), (Ipv4Addr, u16), (Ipv6Addr, u16));

type Found = vec::IntoIter<SocketAddr>;

fn look_up(name: impl net::ToSocketAddrs<Iter = Found> + Send + 'static) -> io::Result<Found> {
    offload_owned(move || name.to_socket_addrs())?
}

impl ToSocketAddrs for str {
    type Iter = Found;

    fn to_socket_addrs(&self) -> io::Result<Found> {
        match self.parse() {
            Ok(address) => Ok(vec![address].into_iter()),
            Err(_) => look_up(self.to_owned()),
        }
    }
}

impl ToSocketAddrs for (&str, u16) {
    type Iter = Found;

    fn to_socket_addrs(&self) -> io::Result<Found> {
        match self.0.parse() {
            Ok(host) => Ok(vec![SocketAddr::new(host, self.1)].into_iter()),
            Err(_) => look_up((self.0.to_owned(), self.1)),
        }
    }
}

impl ToSocketAddrs for String {
    type Iter = Found;

    fn to_socket_addrs(&self) -> io::Result<Found> {
        self.as_str().to_socket_addrs()
    }
}

impl ToSocketAddrs for (String, u16) {
    type Iter = Found;

    fn to_socket_addrs(&self) -> io::Result<Found> {
        (self.0.as_str(), self.1).to_socket_addrs()
    }
}

impl<T: ToSocketAddrs + ?Sized> ToSocketAddrs for &T {
    type Iter = T::Iter;

    fn to_socket_addrs(&self) -> io::Result<T::Iter> {
        (**self).to_socket_addrs()
    }
}

/// Tries each address until one works, or the task is interrupted. Returns the last outcome.
pub fn try_each<T>(
    addresses: impl ToSocketAddrs,
    mut action: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let mut failure = None;
    for address in addresses.to_socket_addrs()? {
        match action(address) {
            Err(error) if error.raw_os_error().is_some() => failure = Some(error),
            outcome => return outcome,
        }
    }
    Err(failure.unwrap_or_else(|| io::Error::new(ErrorKind::InvalidInput, "there is no address")))
}
