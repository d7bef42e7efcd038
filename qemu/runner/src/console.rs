//! Joins the image's console to standard input and output.

use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::os::unix::net::UnixStream;
use std::thread;

use rustix::process::getpgrp;
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};

/// Restores the terminal when dropped.
pub struct Keyboard(Option<Termios>);

impl Keyboard {
    /// Sends standard input to the console. A terminal sends each key at once and leaves the echo
    /// to the image, as on a serial line.
    pub fn connect(mut console: UnixStream) -> io::Result<Self> {
        let mut stdin = io::stdin();
        let mut keyboard = Self(None);
        if stdin.is_terminal() {
            // A background job is stopped as soon as it touches its terminal.
            if termios::tcgetpgrp(&stdin).is_ok_and(|foreground| foreground != getpgrp()) {
                return Ok(keyboard);
            }
            let mut modes = termios::tcgetattr(&stdin)?;
            keyboard.0 = Some(modes.clone());
            modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
            modes.special_codes[SpecialCodeIndex::VMIN] = 1;
            termios::tcsetattr(&stdin, OptionalActions::Now, &modes)?;
        }
        // Never joined: it may wait for input long after the image has gone.
        thread::spawn(move || pass_on(&mut stdin, &mut console));
        Ok(keyboard)
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        if let Some(modes) = &self.0 {
            // Fails only if the terminal has gone.
            let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, modes);
        }
    }
}

/// Copies until the source ends, flushing as it goes, because a prompt has no line end.
pub fn pass_on(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = [0; 4096];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(length) => to.write_all(&buffer[..length]).and_then(|()| to.flush())?,
            // QEMU exited with input still unread.
            Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(()),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
