//! `c/echo.c` with `cokern::net` and no hooks: net-echo REQUESTS.

use cokern::net::{TcpListener, TcpStream};
use std::io::{self, Read, Write};

cokern::stack_pool!(STACKS, count = 1, size = 256 * 1024);

fn main() -> io::Result<()> {
    let requests: usize = std::env::args().nth(1).unwrap().parse().unwrap();
    cokern::run(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let mut client = TcpStream::connect(listener.local_addr()?)?;
        let (mut stream, _) = listener.accept()?;
        let mut buffer = [0; 64];
        let server = cokern::spawn(&STACKS, move || {
            (0..requests).try_for_each(|_| {
                let length = stream.read(&mut buffer)?;
                stream.write_all(&buffer[..length])
            })
        })?;
        for _ in 0..requests {
            client.write_all(b"ping")?;
            assert_eq!(client.read(&mut buffer)?, 4);
        }
        server.join()?
    })
}
