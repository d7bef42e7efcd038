//! Bulk TCP on x86_64: reads each connection to its end, and sends as many bytes back.
//!
//! With the argument `raw`, a bare smoltcp loop does so on the same driver and buffers. No
//! runtime over smoltcp, such as embassy-net, has less to do than that.
#![no_std]
#![no_main]

use cokern::{Duration, Instant, spawn, timeout};
use cokern_smoltcp::smoltcp::iface::{self, Interface, SocketSet, SocketStorage};
use cokern_smoltcp::smoltcp::socket::tcp::{Socket, SocketBuffer, State};
use cokern_smoltcp::smoltcp::{time, wire};
use cokern_smoltcp::{Config, Device, Error, Network, Sockets, TcpListener};
use cokern_virtio::Net;
use core::{convert::Infallible, net::Ipv4Addr};
use embedded_io::{Read, Write};
use harness::machine;

/// The address that QEMU's user networking expects.
const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 15);
const BUFFER: usize = 64 * 1024;
/// Each byte of a stream is the low byte of its position.
static PATTERN: [u8; BUFFER] = {
    let (mut bytes, mut index) = ([0; BUFFER], 0);
    while index < BUFFER {
        bytes[index] = index as u8;
        index += 1;
    }
    bytes
};

cokern::stack_pool!(STACKS, count = 1, size = 32 * 1024);

machine::entry!(|| cokern_x86::run(|| {
    let card = Net::open().expect("a network card");
    if machine::argument(|word| Some(word == "raw")) == Some(true) {
        raw(card)
    } else {
        serve(card)
    }
}));

/// Checks both ends of a piece that has come, and counts it.
fn take(piece: &[u8], received: &mut usize) {
    if let (Some(&first), Some(&last)) = (piece.first(), piece.last()) {
        assert!(first == *received as u8 && last == (*received + piece.len() - 1) as u8);
    }
    *received += piece.len();
}

/// The bytes to send next.
fn piece(sent: usize, total: usize) -> &'static [u8] {
    &PATTERN[sent % 256..][..(total - sent).min(BUFFER - 256)]
}

fn serve(card: &'static mut Net) -> Result<Infallible, Error> {
    static SOCKETS: Sockets<2, BUFFER> = Sockets::new();
    let mac_address = card.mac_address();
    let config = Config { mac_address, address: ADDRESS, prefix: 24, gateway: None, seed: 0 };
    let network = Network::new(&SOCKETS, card, config);
    let listener = TcpListener::bind(network, 80)?;
    spawn(&STACKS, move || network.run(card))?.detach();
    defmt::println!("listening");
    let mut buffer = [0; BUFFER];
    loop {
        let (mut stream, mut received, mut sent) = (listener.accept()?, 0, 0);
        while let length @ 1.. = stream.read(&mut buffer)? {
            take(&buffer[..length], &mut received);
        }
        while sent < received {
            sent += stream.write(piece(sent, received))?;
        }
    }
}

fn raw(card: &'static mut Net) -> Result<Infallible, Error> {
    let now = || time::Instant::from_micros(Instant::now().as_micros() as i64);
    let config = iface::Config::new(wire::EthernetAddress(card.mac_address()).into());
    let mut interface = Interface::new(config, card, now());
    interface.update_ip_addrs(|list| list.extend([wire::IpCidr::new(ADDRESS.into(), 24)]));
    let ([mut input, mut output, mut buffer], mut storage) =
        ([[0; BUFFER]; 3], [SocketStorage::EMPTY]);
    let mut socket =
        Socket::new(SocketBuffer::new(&mut input[..]), SocketBuffer::new(&mut output[..]));
    socket.set_nagle_enabled(false);
    socket.listen(80).expect("a new socket");
    let mut sockets = SocketSet::new(&mut storage[..]);
    let handle = sockets.add(socket);
    defmt::println!("listening");
    let (mut received, mut sent) = (0, 0);
    loop {
        card.acknowledge();
        interface.poll(now(), card, &mut sockets);
        let socket: &mut Socket = sockets.get_mut(handle);
        if let Ok(length) = socket.recv_slice(&mut buffer) {
            take(&buffer[..length], &mut received);
        }
        if socket.state() == State::CloseWait && !socket.can_recv() {
            sent += socket.send_slice(piece(sent, received)).expect("it is open");
            if sent == received {
                socket.close();
            }
        }
        // cokern only gives the time, and halts the processor.
        let delay = interface.poll_delay(now(), &sockets).map_or(u64::MAX, |it| it.total_micros());
        if delay != 0 {
            _ = timeout(Duration::from_micros(delay), || card.signal().wait());
        }
    }
}
