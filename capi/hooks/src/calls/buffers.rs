//! The rest of a transfer that has been made in part.

use libc::iovec;
use std::ffi::{c_int, c_void};
use std::slice;

/// The most that Linux moves in one call.
const LONGEST: usize = 0x7fff_f000;

/// A caller's buffers. They are not copied, so a hook needs no heap and little stack.
#[derive(Clone, Copy)]
pub struct Buffers<'a> {
    parts: &'a [iovec],
    pub length: usize,
}

pub fn part(base: *const c_void, length: usize) -> iovec {
    iovec { iov_base: base.cast_mut(), iov_len: length }
}

impl<'a> Buffers<'a> {
    #[inline]
    pub fn one(part: &'a iovec) -> Self {
        Self { parts: slice::from_ref(part), length: part.iov_len.min(LONGEST) }
    }

    /// `None` for a list that the kernel would refuse.
    pub unsafe fn list(parts: *const iovec, count: impl TryInto<c_int>) -> Option<Self> {
        let count = count.try_into().ok().filter(|count| (0..=libc::UIO_MAXIOV).contains(count))?;
        let parts = match count {
            0 => &[],
            _ if parts.is_null() => return None,
            // SAFETY: the caller gave that many.
            _ => unsafe { slice::from_raw_parts(parts, count as usize) },
        };
        let length = parts.iter().fold(0usize, |sum, part| sum.saturating_add(part.iov_len));
        Some(Self { parts, length: length.min(LONGEST) })
    }

    /// Calls `transfer` with the next stretch after `done` bytes: all that is left, or else the
    /// rest of a buffer that has been begun.
    #[inline]
    pub fn after<T>(&self, mut done: usize, transfer: impl FnOnce(&[iovec]) -> T) -> T {
        let mut parts = self.parts;
        while done > 0
            && let [first, rest @ ..] = parts
        {
            if done < first.iov_len {
                return transfer(&[part(first.iov_base.wrapping_add(done), first.iov_len - done)]);
            }
            done -= first.iov_len;
            parts = rest;
        }
        transfer(parts)
    }
}

/// A message header with these buffers and nothing else.
#[inline]
pub fn message_of(parts: &[iovec]) -> libc::msghdr {
    // SAFETY: it is all integers and raw pointers.
    let empty: libc::msghdr = unsafe { std::mem::zeroed() };
    libc::msghdr { msg_iov: parts.as_ptr().cast_mut(), msg_iovlen: parts.len(), ..empty }
}

/// What a transfer returns when it meets an error: the bytes that it has moved, if any.
#[inline]
pub fn partial(done: usize, code: c_int) -> crate::task::Outcome {
    if done > 0 { Ok(done) } else { Err(code) }
}
