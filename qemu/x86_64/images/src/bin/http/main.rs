//! An HTTP server with a task for each connection, and a shell on the console.
#![no_std]
#![no_main]

mod shell;

use cokern::Duration;
use cokern_smoltcp::{Config, Error, Network, Sockets, TcpListener, TcpStream};
use cokern_virtio::Net;
use cokern_x86::Console;
use core::{convert::Infallible, net::Ipv4Addr};
use embedded_io::{Read, Write};

/// Room for 64 clients to connect while as many are still hanging up.
const SOCKET_COUNT: usize = 160;
/// How long a client may take over one request.
const PATIENCE: Duration = Duration::from_secs(5);

cokern::stack_pool!(CONNECTIONS, count = SOCKET_COUNT, size = 32 * 1024);
cokern::stack_pool!(SERVICES, count = 2, size = 32 * 1024);
static SOCKETS: Sockets<SOCKET_COUNT, 4096> = Sockets::new();

cokern_x86::entry!(|| cokern_x86::run(main));

fn main() -> Result<Infallible, Error> {
    let card = Net::open().expect("a network card: give the runner `--forward 80`");
    let console = Console::open().expect("a second serial port");
    // The addresses that QEMU's user networking expects.
    let config = Config {
        mac_address: card.mac_address(),
        address: Ipv4Addr::new(10, 0, 2, 15),
        prefix: 24,
        gateway: Some(Ipv4Addr::new(10, 0, 2, 2)),
        seed: cokern_x86_images::cycles(),
    };
    let network = Network::new(&SOCKETS, card, config);
    let listener = TcpListener::bind(network, 80)?;
    SERVICES.reserve()?.name("network").spawn(move || network.run(card))?.detach();
    SERVICES.reserve()?.name("shell").spawn(move || shell::run(console, network))?.detach();

    defmt::info!("listening on port 80");
    loop {
        let stream = listener.accept()?;
        CONNECTIONS.reserve()?.name("connection").spawn(move || serve(stream))?.detach();
    }
}

fn serve(mut stream: TcpStream) {
    if let Err(error) =
        cokern_http_handler::serve(&mut stream, Read::read, Write::write_all, PATIENCE)
    {
        defmt::debug!("a connection ended: {}", error);
    }
}
