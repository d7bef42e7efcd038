//! The methods and traits that several kinds of socket have in common.

/// Methods that never block, and so are std's own.
macro_rules! delegate {
    ($std:ty: $(fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        #[doc = concat!("As [`", stringify!($std), "::", stringify!($name), "`].")]
        pub fn $name(&self, $($argument: $type),*) -> std::io::Result<$output> {
            self.0.inner.$name($($argument),*)
        }
    )*};
}

/// Methods that are std's own, repeated until they would not block.
macro_rules! wait_to {
    ($interest:ident, $std:ty: $(fn $name:ident($argument:ident: $type:ty) -> $output:ty;)*) => {$(
        #[doc = concat!("As [`", stringify!($std), "::", stringify!($name), "`].")]
        pub fn $name(&self, $argument: $type) -> std::io::Result<$output> {
            self.0.perform(crate::io::Interest::$interest, |inner| inner.$name($argument))
        }
    )*};
}

/// What every socket has.
macro_rules! socket {
    ($name:ident, $std:ty, $address:ty, is_stream = $is_stream:literal) => {
        impl $name {
            delegate! { $std:
                fn local_addr() -> $address;
                fn take_error() -> Option<std::io::Error>;
            }

            /// Another handle to the same socket. They share their timeouts and their mode.
            pub fn try_clone(&self) -> std::io::Result<Self> {
                Ok(Self(self.0.share(self.0.inner.try_clone()?)))
            }

            /// Makes calls fail with `WouldBlock` instead of waiting.
            pub fn set_nonblocking(&self, nonblocking: bool) -> std::io::Result<()> {
                self.0.set_nonblocking(nonblocking);
                Ok(())
            }

            /// The event of a read or an accept not having to wait, for [`select!`](crate::select!).
            pub fn on_readable(
                &self,
            ) -> impl crate::select::Event<Output = std::io::Result<()>> + '_ {
                self.0.watch().on_ready(crate::io::Interest::Read)
            }
        }

        /// It blocks again, unless `set_nonblocking` said otherwise. A listener or a datagram
        /// socket also stays non-blocking if a clone is left behind, which depends on that.
        impl From<$name> for $std {
            fn from(socket: $name) -> Self {
                socket.0.release($is_stream)
            }
        }

        impl From<std::os::fd::OwnedFd> for $name {
            fn from(descriptor: std::os::fd::OwnedFd) -> Self {
                <$std>::from(descriptor).into()
            }
        }

        impl From<$name> for std::os::fd::OwnedFd {
            fn from(socket: $name) -> Self {
                <$std>::from(socket).into()
            }
        }

        impl std::os::fd::AsFd for $name {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                self.0.expose().as_fd()
            }
        }

        impl std::os::fd::AsRawFd for $name {
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                self.0.expose().as_raw_fd()
            }
        }

        impl std::os::fd::IntoRawFd for $name {
            fn into_raw_fd(self) -> std::os::fd::RawFd {
                <$std>::from(self).into_raw_fd()
            }
        }

        impl std::os::fd::FromRawFd for $name {
            unsafe fn from_raw_fd(number: std::os::fd::RawFd) -> Self {
                // SAFETY: the caller owns it.
                unsafe { <$std>::from_raw_fd(number) }.into()
            }
        }

        impl core::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                self.0.inner.fmt(formatter)
            }
        }
    };
}

/// What a socket that carries data has.
macro_rules! carrier {
    ($name:ident, $std:ty, $address:ty, is_stream = $is_stream:literal) => {
        socket!($name, $std, $address, is_stream = $is_stream);

        /// Its timeouts carry over. Its calls wait, whatever mode it was in.
        impl From<$std> for $name {
            fn from(socket: $std) -> Self {
                let adopted = Self(Socket::adopt(socket, $is_stream));
                adopted.0.inherit_timeouts([adopted.read_timeout(), adopted.write_timeout()]);
                adopted
            }
        }

        impl $name {
            delegate! { $std:
                fn peer_addr() -> $address;
                fn read_timeout() -> Option<crate::Duration>;
                fn write_timeout() -> Option<crate::Duration>;
            }

            /// Limits how long each read waits. As with std on Linux, it then fails with
            /// `WouldBlock`, and zero is refused.
            pub fn set_read_timeout(
                &self,
                timeout: Option<crate::Duration>,
            ) -> std::io::Result<()> {
                self.0.inner.set_read_timeout(timeout)?;
                self.0.set_timeout(crate::io::Interest::Read, timeout);
                Ok(())
            }

            /// Like [`set_read_timeout`](Self::set_read_timeout), for writes.
            pub fn set_write_timeout(
                &self,
                timeout: Option<crate::Duration>,
            ) -> std::io::Result<()> {
                self.0.inner.set_write_timeout(timeout)?;
                self.0.set_timeout(crate::io::Interest::Write, timeout);
                Ok(())
            }

            /// The event of a write not having to wait, for [`select!`](crate::select!).
            pub fn on_writable(
                &self,
            ) -> impl crate::select::Event<Output = std::io::Result<()>> + '_ {
                self.0.watch().on_ready(crate::io::Interest::Write)
            }
        }
    };
}

/// `Read` and `Write`, for a stream that has a `receive` method, or a reference to one.
macro_rules! read_and_write {
    ($($type:ty),*) => {$(
        impl std::io::Read for $type {
            #[inline]
            fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
                self.receive(buffer)
            }

            fn read_vectored(
                &mut self,
                buffers: &mut [std::io::IoSliceMut<'_>],
            ) -> std::io::Result<usize> {
                self.0.receive_vectored(buffers)
            }
        }

        impl std::io::Write for $type {
            #[inline]
            fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
                self.0.send(bytes)
            }

            fn write_vectored(&mut self, parts: &[std::io::IoSlice<'_>]) -> std::io::Result<usize> {
                self.0.send_vectored(parts)
            }

            fn flush(&mut self) -> std::io::Result<()> {
                Ok(())
            }
        }
    )*};
}

/// What a listener has.
macro_rules! listener {
    ($name:ident, $std:ty, $address:ty, $stream:ident) => {
        socket!($name, $std, $address, is_stream = false);

        /// Its `accept` waits, whatever mode it was in.
        impl From<$std> for $name {
            fn from(listener: $std) -> Self {
                Self(Socket::adopt(listener, false))
            }
        }

        impl $name {
            /// Waits for a connection. If that is interrupted, none was taken.
            ///
            /// While the process is out of descriptors, it says so on standard error and keeps
            /// trying, with pauses. The connections wait in the kernel's queue meanwhile.
            pub fn accept(&self) -> std::io::Result<($stream, $address)> {
                let (stream, peer) = self.0.accept(<$std>::accept)?;
                Ok(($stream(Socket::new(stream)), peer))
            }

            /// The results of [`accept`](Self::accept), without end. A cancelled task gets
            /// errors for ever, so do not skip them.
            pub fn incoming(&self) -> super::Incoming<'_, Self> {
                super::Incoming(self)
            }
        }

        impl Iterator for super::Incoming<'_, $name> {
            type Item = std::io::Result<$stream>;

            fn next(&mut self) -> Option<Self::Item> {
                Some(self.0.accept().map(|(stream, _)| stream))
            }
        }
    };
}
