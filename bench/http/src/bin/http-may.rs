use std::os::fd::{FromRawFd, IntoRawFd};

fn main() -> std::io::Result<()> {
    may::config().set_workers(1).set_worker_pin(false);
    // SAFETY: the descriptor is given up.
    let listener =
        unsafe { may::net::TcpListener::from_raw_fd(http_bench::listen()?.into_raw_fd()) };
    let accept = may::go!(move || {
        loop {
            let (stream, _) = listener.accept()?;
            may::go!(|| http_bench::converse(stream));
        }
    });
    accept.join().expect("accepting does not panic")
}
