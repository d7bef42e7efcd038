//! QEMU's machine protocol (QMP).
//!
//! QEMU's exit status alone is ambiguous: it is 0 after a reset or a signal too, and 1 for a bad
//! option. The monitor says whether the machine started, and why it stopped.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

/// Calls `ready` once the machine is built, lets it run if `resume`, and waits for QEMU to exit.
///
/// Fails if anything but the image ended it.
pub fn watch(socket: &UnixStream, resume: bool, ready: impl Fn()) -> Result<()> {
    let execute = |command| {
        // If QEMU has gone, the reads below notice.
        let _ = writeln!(&*socket, r#"{{"execute": "{command}", "id": "{command}"}}"#);
    };
    execute("qmp_capabilities");

    let mut started = false;
    for line in BufReader::new(socket).lines().map_while(Result::ok) {
        let message: Value = serde_json::from_str(&line)?;
        if let Some(error) = message["error"]["desc"].as_str() {
            bail!("QEMU's monitor: {error}");
        } else if message["id"] == "qmp_capabilities" {
            started = true;
            ready();
            if resume {
                execute("cont");
            }
        } else if message["event"] == "SHUTDOWN" {
            match message["data"]["reason"].as_str().unwrap_or("no reason") {
                "guest-shutdown" => {}
                "guest-reset" => bail!("the machine reset itself, as after a triple fault"),
                reason => bail!("QEMU was stopped ({reason})"),
            }
        }
    }
    ensure!(started, "QEMU could not start the image");
    Ok(())
}
