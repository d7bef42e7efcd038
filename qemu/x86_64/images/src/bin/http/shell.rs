//! Commands on the console.
use crate::{CONNECTIONS, SOCKET_COUNT};
use cokern::Instant;
use cokern_smoltcp::Network;
use cokern_x86::{Console, memory};
use core::fmt::{self, Write};
use embedded_io::Read;
use heapless::String;

type Command = fn(&mut Console, &Network) -> fmt::Result;

const COMMANDS: [(&str, &str, Command); 4] = [
    ("help", "list the commands", help),
    ("tasks", "list the live tasks", tasks),
    ("status", "show the uptime, and what is free", status),
    ("exit", "stop the machine", |_, _| cokern_x86::exit(0)),
];

pub fn run(mut console: Console, network: &Network) -> fmt::Result {
    let mut key = [0];
    writeln!(console, "type `help` for the commands")?;
    loop {
        write!(console, "> ")?;
        let line = read_line(&mut console, &mut key)?;
        let word = line.trim();
        match COMMANDS.iter().find(|(name, ..)| word.eq_ignore_ascii_case(name)) {
            Some((.., command)) => command(&mut console, network)?,
            None if word.is_empty() => {}
            None => writeln!(console, "no command `{word}`: try `help`")?,
        }
    }
}

/// Echoes and edits a line. `key` lasts between calls, so that CR LF ends only one.
fn read_line(console: &mut Console, key: &mut [u8; 1]) -> Result<String<80>, fmt::Error> {
    let mut line = String::new();
    loop {
        let previous = key[0];
        console.read(key).map_err(|_| fmt::Error)?;
        match char::from(key[0]) {
            '\n' if previous == b'\r' => {}
            '\n' | '\r' => return writeln!(console).map(|()| line),
            '\x08' | '\x7f' if line.pop().is_some() => write!(console, "\x08 \x08")?,
            typed @ ' '..='~' if line.push(typed).is_ok() => console.write_char(typed)?,
            _ => console.write_char('\x07')?,
        }
    }
}

fn help(console: &mut Console, _: &Network) -> fmt::Result {
    COMMANDS.iter().try_for_each(|(name, purpose, _)| writeln!(console, "{name:8}{purpose}"))
}

fn tasks(console: &mut Console, _: &Network) -> fmt::Result {
    writeln!(console, "{}", cokern::tasks())
}

fn status(console: &mut Console, network: &Network) -> fmt::Result {
    writeln!(
        console,
        "up {} s; in use: {} stacks, {} sockets; free: {} KiB",
        Instant::now().as_micros() / 1_000_000,
        CONNECTIONS.count() - CONNECTIONS.available(),
        SOCKET_COUNT - network.free_sockets(),
        memory::available() / 1024,
    )
}
