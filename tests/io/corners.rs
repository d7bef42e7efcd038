//! Events that epoll does not report.

use crate::*;
use cokern::io::{Interest, Watch};
use cokern::{select, sleep, timeout};
use rustix::net::{RecvFlags, SendFlags, recv, send};
use std::io::{Read, Write};
use std::os::fd::AsFd;

#[test]
fn data_behind_an_urgent_byte_is_read_at_once() {
    for is_taken_first in [false, true] {
        run(|| {
            let ((mut near, mut far), mut buffer) = (tcp_pair()?, [0; 64]);
            near.set_nodelay(true)?;
            assert!(timeout(BRIEF, || far.read(&mut buffer)).is_err());
            near.write_all(b"abc")?;
            send(&near, b"!", SendFlags::OOB)?;
            near.write_all(b"def")?;
            if is_taken_first {
                recv(&far, &mut buffer, RecvFlags::OOB)?;
            }
            sleep(BRIEF)?;
            assert_eq!([far.read(&mut buffer)?, far.read(&mut buffer)?], [3, 3]);
            Ok(())
        });
    }
}

#[test]
fn closing_a_watch_ends_a_select_on_it() {
    run(|| {
        let (near, _far) = tcp_pair()?;
        let watch = Watch::new(near.as_fd());
        scope(|tasks| {
            tasks.spawn(&STACKS, || Ok(watch.close()))?;
            let outcome = select! { outcome = watch.on_ready(Interest::Read) => outcome }?;
            Ok(assert_eq!(outcome.unwrap_err().raw_os_error(), Some(libc::EBADF)))
        })
    });
}
