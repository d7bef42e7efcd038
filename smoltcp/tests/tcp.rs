//! Two networks on a simulated wire, in virtual time.
use cokern::{Duration, Instant, remote::Signal, sim, sleep, spawn, timeout};
use cokern_smoltcp::{Config, Device, Error, Network, Sockets, TcpListener, TcpStream};
use embedded_io::{Read, Write};
use smoltcp::phy::{self, DeviceCapabilities};
use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    net::{Ipv4Addr, SocketAddrV4},
};

const COUNT: usize = 8;
const SERVER: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(10, 0, 0, 1), 80);
const SECOND: Duration = Duration::from_secs(1);
const TIMED_OUT: Error = Error::Kernel(cokern::Error::TimedOut);

cokern::stack_pool!(STACKS, count = 256, size = 128 * 1024);

/// The frames on their way to one card.
struct Inbox {
    frames: RefCell<VecDeque<Vec<u8>>>,
    signal: Signal,
    /// Out of 100.
    loss: Cell<u64>,
    random: Cell<u64>,
    looks: Cell<u32>,
}

struct Card {
    own: &'static Inbox,
    peer: &'static Inbox,
}

struct Frame(Vec<u8>);

impl phy::RxToken for Frame {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, f: F) -> R {
        f(&self.0)
    }
}

impl phy::TxToken for &Inbox {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, f: F) -> R {
        let mut frame = vec![0; length];
        let result = f(&mut frame);
        self.random.set(self.random.get().wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1));
        if (self.random.get() >> 33) % 100 >= self.loss.get() {
            self.frames.borrow_mut().push_back(frame);
            self.signal.raise();
        }
        result
    }
}

impl phy::Device for Card {
    type RxToken<'a> = Frame;
    type TxToken<'a> = &'static Inbox;

    fn receive(&mut self, _: smoltcp::time::Instant) -> Option<(Frame, &'static Inbox)> {
        Some((Frame(self.own.frames.borrow_mut().pop_front()?), self.peer))
    }

    fn transmit(&mut self, _: smoltcp::time::Instant) -> Option<&'static Inbox> {
        Some(self.peer)
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.max_transmission_unit = 1514;
        capabilities
    }
}

impl Device for Card {
    fn signal(&self) -> &'static Signal {
        &self.own.signal
    }

    fn acknowledge(&mut self) {
        self.own.looks.set(self.own.looks.get() + 1);
    }
}

struct Wire {
    server: &'static Network,
    client: &'static Network,
    to_server: &'static Inbox,
    to_client: &'static Inbox,
}

impl Wire {
    fn connect(&self) -> Result<TcpStream, Error> {
        TcpStream::connect(self.client, SERVER)
    }
}

/// Runs `test` with a listening server, then checks that every socket comes back and all goes quiet.
fn on_wire(seed: u64, test: impl FnOnce(&Wire, TcpListener)) {
    sim::run_seeded(seed, || {
        let [to_server, to_client] = [seed, !seed].map(|seed| {
            let (frames, loss, looks) = Default::default();
            &*Box::leak(Box::new(Inbox {
                frames,
                signal: Signal::new(),
                loss,
                random: Cell::new(seed),
                looks,
            }))
        });
        let ends = [(1, to_server, to_client), (2, to_client, to_server)];
        let [(server, first), (client, second)] = ends.map(|(host, own, peer)| {
            let (mac_address, address) = ([2, 0, 0, 0, 0, host], Ipv4Addr::new(10, 0, 0, host));
            let config = Config { mac_address, address, prefix: 24, gateway: None, seed };
            let mut card = Card { own, peer };
            let network =
                Network::new(Box::leak(Box::new(Sockets::<COUNT, 2048>::new())), &mut card, config);
            (network, spawn(&STACKS, move || network.run(&mut card)).unwrap())
        });
        test(
            &Wire { server, client, to_server, to_client },
            TcpListener::bind(server, 80).unwrap(),
        );

        sleep(11 * SECOND).unwrap();
        assert_eq!([server.free_sockets(), client.free_sockets()], [COUNT; 2], "seed {seed}");
        let looks = [to_server.looks.get(), to_client.looks.get()];
        sleep(3600 * SECOND).unwrap();
        assert_eq!([to_server.looks.get(), to_client.looks.get()], looks, "seed {seed}");
        for driver in [first, second] {
            driver.cancel();
            assert_eq!(driver.join(), Ok(Err(cokern::Error::Cancelled)));
        }
    });
}

fn read_to_end(mut stream: &TcpStream) -> Result<Vec<u8>, Error> {
    let (mut all, mut buffer) = (Vec::new(), [0; 700]);
    loop {
        match stream.read(&mut buffer)? {
            0 => return Ok(all),
            count => all.extend(&buffer[..count]),
        }
    }
}

#[test]
fn an_echo_arrives_whole_over_a_lossy_wire() {
    let message: Vec<u8> = (0..20_000_u32).map(|index| (index % 251) as u8).collect();
    for seed in 0..40 {
        on_wire(seed, |wire, listener| {
            wire.to_server.loss.set(seed % 8);
            wire.to_client.loss.set(seed % 8);
            let client = wire.connect().unwrap();
            cokern::scope(|scope| {
                scope
                    .spawn(&STACKS, || (&client).write_all(&message).map(|()| client.shutdown()))?;
                scope.spawn(&STACKS, || {
                    let mut stream = listener.accept()?;
                    let all = read_to_end(&stream)?;
                    stream.write_all(&all)?;
                    stream.flush()
                })?;
                assert!(read_to_end(&client)? == message, "seed {seed}");
                Ok::<_, Error>(())
            })
            .unwrap();
        });
    }
}

#[test]
fn a_burst_of_peers_is_queued_in_order() {
    on_wire(1, |wire, listener| {
        let burst: Vec<_> = (0..COUNT - 1)
            .map(|_| wire.client)
            .map(|client| spawn(&STACKS, move || TcpStream::connect(client, SERVER)).unwrap())
            .collect();
        let streams: Vec<_> = burst.into_iter().map(|task| task.join().unwrap().unwrap()).collect();
        sleep(SECOND).unwrap();
        let _last = wire.connect().unwrap();
        assert_eq!(wire.connect().err(), Some(Error::NoSocket));
        let ports: Vec<_> =
            (0..COUNT).map(|_| listener.accept().unwrap().peer_addr().unwrap().port()).collect();
        assert_eq!(ports.last(), ports.iter().max());
        assert_eq!(read_to_end(&streams[0]), Ok(vec![]));
    });
}

#[test]
fn a_full_server_refuses_and_then_recovers() {
    on_wire(1, |wire, listener| {
        let _other = TcpListener::bind(wire.server, 81).unwrap();
        let mut streams: Vec<_> = (0..COUNT - 1).map(|_| wire.connect().unwrap()).collect();
        assert_eq!(wire.connect().err(), Some(Error::Refused));
        drop((streams.remove(0), listener.accept().unwrap()));
        sleep(SECOND).unwrap();
        assert!(wire.connect().is_ok());
    });
}

#[test]
fn bad_requests_fail_at_once() {
    on_wire(1, |wire, _listener| {
        let connect = |port| TcpStream::connect(wire.client, SocketAddrV4::new(*SERVER.ip(), port));
        assert_eq!(connect(81).err(), Some(Error::Refused));
        assert_eq!(connect(0).err(), Some(Error::BadAddress));
        assert_eq!(TcpListener::bind(wire.server, 80).err(), Some(Error::PortInUse));
        assert_eq!(TcpListener::bind(wire.server, 0).err(), Some(Error::BadAddress));
        let mut stream = connect(80).unwrap();
        stream.shutdown();
        assert_eq!(stream.write(b"late"), Err(Error::ShutDown));
    });
}

#[test]
fn an_interrupted_call_loses_nothing() {
    on_wire(1, |wire, listener| {
        assert_eq!(timeout(SECOND, || listener.accept()).err(), Some(TIMED_OUT));
        let (mut client, mut server) = (wire.connect().unwrap(), listener.accept().unwrap());
        assert_eq!(timeout(SECOND, || server.read(&mut [0])), Err(TIMED_OUT));
        let mut written = 0;
        while let Ok(count) = timeout(SECOND, || client.write(&[7; 300])) {
            written += count;
        }
        drop(client);
        assert_eq!(read_to_end(&server), Ok(vec![7; written]));
    });
}

#[test]
fn dropping_a_listener_resets_its_queue() {
    on_wire(1, |wire, listener| {
        let mut stream = wire.connect().unwrap();
        drop(listener);
        assert_eq!(read_to_end(&stream), Err(Error::Reset));
        assert_eq!(stream.write(b"late"), Err(Error::Reset));
    });
}

#[test]
fn a_peer_that_vanishes_gives_its_sockets_back() {
    on_wire(1, |wire, listener| {
        let (_client, mut server) = (wire.connect().unwrap(), listener.accept().unwrap());
        wire.to_client.loss.set(100);
        server.write_all(b"anyone there?").unwrap();
        drop(server);
        assert_eq!(timeout(9 * SECOND, || wire.connect()).err(), Some(TIMED_OUT));
        assert_eq!(wire.server.free_sockets(), COUNT - 3);
        sleep(2 * SECOND).unwrap();
        assert_eq!(wire.server.free_sockets(), COUNT - 1);
    });
}

#[test]
fn a_repeated_syn_opens_one_connection() {
    on_wire(1, |wire, listener| {
        // Freeing this pair puts the next listening socket ahead of the one that is opening.
        let first = (wire.connect().unwrap(), listener.accept().unwrap());
        drop(first);
        sleep(SECOND).unwrap();
        wire.to_client.loss.set(100);
        let start = Instant::now();
        assert_eq!(timeout(5 * SECOND, || wire.connect()).err(), Some(TIMED_OUT));
        assert_eq!(start.elapsed(), 5 * SECOND);
        assert_eq!(wire.server.free_sockets(), COUNT - 2);
    });
}

#[test]
fn the_last_bytes_are_acknowledged_and_wait_for_a_slow_reader() {
    on_wire(1, |wire, listener| {
        let (mut client, mut server) = (wire.connect().unwrap(), listener.accept().unwrap());
        client.shutdown();
        assert_eq!(read_to_end(&server), Ok(vec![]));
        server.write_all(b"last").unwrap();
        server.shutdown();
        assert_eq!(server.flush(), Ok(()));
        sleep(60 * SECOND).unwrap();
        assert_eq!(read_to_end(&client), Ok(b"last".to_vec()));
        assert_eq!(client.write(b"late"), Err(Error::ShutDown));
    });
}

#[test]
fn a_dropped_stream_acknowledges_the_peers_last_bytes() {
    on_wire(1, |wire, listener| {
        let (client, mut server) = (wire.connect().unwrap(), listener.accept().unwrap());
        drop(client);
        assert_eq!(read_to_end(&server), Ok(vec![]));
        server.write_all(b"last").unwrap();
        server.shutdown();
        assert_eq!(server.flush(), Ok(()));
    });
}
