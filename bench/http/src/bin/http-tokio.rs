use std::io;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

fn main() -> io::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let listener = TcpListener::from_std(http_bench::listen()?)?;
        loop {
            tokio::spawn(converse(listener.accept().await?.0));
        }
    })
}

async fn converse(mut stream: TcpStream) -> io::Result<()> {
    let mut session = http_bench::Session::default();
    while let count @ 1.. = stream.read(session.room()).await? {
        stream.write_all(session.answer(count)).await?;
    }
    Ok(())
}
