//! A DNS client in plain sequential style. It sends 1,000 queries one by one, and then the same as
//! 1,000 tasks, to a responder on loopback that delays each answer.
use cokern::net::{Ipv4Addr, SocketAddr, UdpSocket};
use cokern::{Duration, Instant, Priority, Scope, scope, sleep, timeout};
use std::io::{self, ErrorKind};

const QUERIES: u16 = 1000;
const DELAY: Duration = Duration::from_millis(2);
const HEADER: usize = 12;
/// Type A, class IN.
const ADDRESS_RECORD: [u8; 4] = [0, 1, 0, 1];

cokern::stack_pool!(CLIENTS, count = QUERIES as usize, size = 256 * 1024);
cokern::stack_pool!(RESPONDER, count = QUERIES as usize + 1, size = 256 * 1024);

fn main() -> io::Result<()> {
    let socket = &UdpSocket::bind("127.0.0.1:0")?;
    let server = socket.local_addr()?;
    cokern::run(|| {
        scope(|responder| {
            // It goes ahead of the clients, so that its socket's queue does not overflow.
            let task = RESPONDER.reserve()?.priority(Priority::High);
            task.spawn_scoped(responder, move || respond(socket, responder))?;

            let start = Instant::now();
            (0..QUERIES).try_for_each(|host| check(server, host))?;
            println!("{QUERIES} queries one by one: {:.1?}", start.elapsed());

            let start = Instant::now();
            scope(|tasks| {
                for host in 0..QUERIES {
                    tasks.spawn(&CLIENTS, move || check(server, host))?;
                }
                io::Result::Ok(())
            })?;
            println!("{QUERIES} queries as tasks:   {:.1?}", start.elapsed());
            responder.cancel();
            Ok(())
        })
    })
}

fn check(server: SocketAddr, host: u16) -> io::Result<()> {
    let name = format!("{host}.example");
    match resolve(server, host, &name)? {
        address if address == address_of(host) => Ok(()),
        address => Err(io::Error::other(format!("{name} is not at {address}"))),
    }
}

fn resolve(server: SocketAddr, id: u16, name: &str) -> io::Result<Ipv4Addr> {
    // Recursion desired; one question.
    let mut query = [id, 0x0100, 1, 0, 0, 0].map(u16::to_be_bytes).concat();
    for label in name.split('.').chain([""]) {
        query.push(label.len() as u8);
        query.extend(label.bytes());
    }
    query.extend(ADDRESS_RECORD);

    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.connect(server)?;
    let mut reply = [0; 512];
    for _ in 0..5 {
        socket.send(&query)?;
        match timeout(Duration::from_secs(2), || socket.recv(&mut reply)) {
            Err(error) if error.kind() == ErrorKind::TimedOut => {}
            length => {
                return first_address(&query, &reply[..length?])
                    .ok_or(ErrorKind::InvalidData.into());
            }
        }
    }
    Err(ErrorKind::TimedOut.into())
}

/// The reply repeats the query. Then come a pointer to the name, the type, a lifetime and the data.
fn first_address(query: &[u8], reply: &[u8]) -> Option<Ipv4Addr> {
    let is_ours =
        reply.get(..2)? == &query[..2] && reply.get(HEADER..)?.starts_with(&query[HEADER..]);
    match *reply.get(query.len()..)? {
        [0xc0, _, 0, 1, 0, 1, _, _, _, _, 0, 4, a, b, c, d, ..] if is_ours => {
            Some([a, b, c, d].into())
        }
        _ => None,
    }
}

fn address_of(host: u16) -> Ipv4Addr {
    Ipv4Addr::from(0x0a00_0000 | u32::from(host))
}

fn respond<'scope>(
    socket: &'scope UdpSocket,
    tasks: &'scope Scope<'scope, '_, io::Error>,
) -> io::Result<()> {
    loop {
        let mut query = [0; 512];
        let (length, client) = socket.recv_from(&mut query)?;
        let Some(reply) = reply_to(&query[..length]) else { continue };
        RESPONDER.reserve()?.spawn_scoped(tasks, move || {
            sleep(DELAY)?;
            socket.send_to(&reply, client).map(drop)
        })?;
    }
}

/// Knows the names whose first label is a number.
fn reply_to(query: &[u8]) -> Option<Vec<u8>> {
    let (&length, name) = query.get(HEADER..)?.split_first()?;
    let host = str::from_utf8(name.get(..length.into())?).ok()?.parse().ok()?;
    // A response with no error; one question and one answer, which is good for a minute.
    let header = [&query[..2], &[0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0]].concat();
    let record = [&[0xc0, HEADER as u8], &ADDRESS_RECORD[..], &[0, 0, 0, 60, 0, 4]].concat();
    Some([&header, &query[HEADER..], &record, &address_of(host).octets()].concat())
}
