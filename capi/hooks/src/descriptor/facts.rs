//! Asking the kernel about a descriptor.

use std::ffi::c_int;
use std::mem::{self, MaybeUninit};
use std::time::Duration;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A socket that carries bytes.
    Stream,
    /// A socket that carries messages.
    Messages,
    /// A regular file, directory or disk, which epoll takes to be always ready.
    File,
    /// A pipe, terminal, eventfd and so on.
    Other,
}

/// What decides how a call waits.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub is_blocking: bool,
    pub receive_limit: Option<Duration>,
    pub send_limit: Option<Duration>,
    /// The fewest bytes that a blocking read returns.
    pub low_water: usize,
    /// It is TCP with no layer on top, so a short read has emptied it.
    pub is_plain_tcp: bool,
}

pub fn status(number: c_int) -> Option<libc::stat> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: it is filled in if the call succeeds.
    unsafe { (libc::fstat(number, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }
}

/// The kind and the inode of an open descriptor.
pub fn identify(number: c_int) -> Option<(Kind, u64)> {
    let status = status(number)?;
    let kind = match status.st_mode & libc::S_IFMT {
        libc::S_IFSOCK => match option(number, libc::SOL_SOCKET, libc::SO_TYPE)? {
            libc::SOCK_STREAM => Kind::Stream,
            _ => Kind::Messages,
        },
        libc::S_IFREG | libc::S_IFDIR | libc::S_IFBLK => Kind::File,
        _ => Kind::Other,
    };
    Some((kind, status.st_ino))
}

/// A socket option. `T` must be made of integers; what the kernel does not fill in is zero.
pub fn option<T: Copy>(number: c_int, level: c_int, name: c_int) -> Option<T> {
    let mut length = size_of::<T>() as libc::socklen_t;
    // SAFETY: any bytes will do for integers, and the length is the value's.
    unsafe {
        let mut value: T = mem::zeroed();
        let status = libc::getsockopt(number, level, name, (&raw mut value).cast(), &mut length);
        (status == 0).then_some(value)
    }
}

#[cold]
pub fn settings(number: c_int, kind: Kind) -> Settings {
    // SAFETY: this command takes no argument.
    let flags = unsafe { libc::fcntl(number, libc::F_GETFL) };
    let mut settings =
        Settings { is_blocking: flags & libc::O_NONBLOCK == 0, ..Settings::default() };
    if !settings.is_blocking || matches!(kind, Kind::File | Kind::Other) {
        return settings;
    }
    let limit = |name| {
        let time: libc::timeval = option(number, libc::SOL_SOCKET, name)?;
        let limit = Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        (!limit.is_zero()).then_some(limit)
    };
    settings.receive_limit = limit(libc::SO_RCVTIMEO);
    settings.send_limit = limit(libc::SO_SNDTIMEO);
    if kind == Kind::Stream {
        let low_water = option::<c_int>(number, libc::SOL_SOCKET, libc::SO_RCVLOWAT);
        settings.low_water = low_water.unwrap_or(1) as usize;
        let layer_name = option::<u8>(number, libc::IPPROTO_TCP, libc::TCP_ULP);
        settings.is_plain_tcp = layer_name == Some(0);
    }
    settings
}
