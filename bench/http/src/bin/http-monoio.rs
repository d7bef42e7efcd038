use monoio::buf::RawBuf;
use monoio::io::{AsyncReadRent, AsyncWriteRentExt};
use monoio::net::{TcpListener, TcpStream};
use std::io;

fn main() -> io::Result<()> {
    monoio::RuntimeBuilder::<monoio::LegacyDriver>::new().build()?.block_on(async {
        let listener = TcpListener::from_std(http_bench::listen()?)?;
        loop {
            monoio::spawn(converse(listener.accept().await?.0));
        }
    })
}

async fn converse(mut stream: TcpStream) -> io::Result<()> {
    let mut session = http_bench::Session::default();
    loop {
        let room = session.room();
        // SAFETY: the session outlives the call, and epoll keeps no buffer past it.
        let room = unsafe { RawBuf::new(room.as_mut_ptr(), room.len()) };
        let count @ 1.. = stream.read(room).await.0? else { return Ok(()) };
        let answer = session.answer(count);
        // SAFETY: as above.
        stream.write_all(unsafe { RawBuf::new(answer.as_ptr(), answer.len()) }).await.0?;
    }
}
