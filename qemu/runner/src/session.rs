//! One run of an image, from QEMU's start to whatever ends it.

use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{Context, Result};
use rustix::process::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::board::Board;
use crate::console::{self, Keyboard};
use crate::log::Log;
use crate::monitor;
use crate::options::{Gdb, Options};
use crate::qemu::{self, Qemu};

/// How a run ended, short of an error.
pub enum End {
    /// The image chose this status.
    Exited(u8),
    /// The runner received this signal.
    Signalled(i32),
    TimedOut(Duration),
}

enum Event {
    QemuExited,
    Signal(i32),
    Failed(anyhow::Error),
}

/// Runs the image. On return QEMU has gone and all that it wrote has been printed.
pub fn run(board: &Board, options: &Options, log: Log) -> Result<End> {
    let (events, inbox) = mpsc::channel();
    report_signals(events.clone())?;
    let (qemu, streams) = Qemu::start(board, options)?;
    let pid = Pid::from_child(&qemu.0);
    let _keyboard = Keyboard::connect(streams.console.try_clone()?)?;

    let report = |event| events.send(event).expect("the inbox outlives the threads");
    let output = |result: Result<()>| {
        if let Err(error) = result {
            report(Event::Failed(error.context("cannot show the image's output")));
        }
    };
    let end = thread::scope(|scope| {
        // Dropped first, which closes the streams that the threads read.
        let mut qemu = qemu;
        scope.spawn(|| qemu::show_complaints(streams.complaints));
        scope.spawn(|| output(log.show(streams.log)));
        scope
            .spawn(|| output(console::pass_on(&streams.console, io::stdout()).map_err(Into::into)));
        scope.spawn(|| {
            let watched =
                monitor::watch(&streams.monitor, options.gdb.is_none(), || announce(options, pid));
            report(watched.map_or_else(Event::Failed, |()| Event::QemuExited));
        });

        let limit = options.timeout.unwrap_or(Duration::MAX);
        match inbox.recv_timeout(limit) {
            Ok(Event::QemuExited) => {
                let status = qemu.0.wait()?;
                let chosen = status.code().and_then(|code| board.cpu.image_status(code as u8));
                let chosen =
                    chosen.with_context(|| format!("QEMU ended, not the image ({status})"));
                chosen.map(End::Exited)
            }
            Ok(Event::Signal(signal)) => Ok(End::Signalled(signal)),
            Ok(Event::Failed(error)) => Err(error),
            Err(_) => Ok(End::TimedOut(limit)),
        }
    });

    if let Some(Gdb::Unix(socket)) = &options.gdb {
        // QEMU removes it only when it exits in good order.
        let _ = fs::remove_file(socket);
    }
    // The last of the output may fail after the image has exited.
    match (end?, inbox.try_recv()) {
        (End::Exited(_), Ok(Event::Failed(error))) => Err(error),
        (end, _) => Ok(end),
    }
}

fn report_signals(events: Sender<Event>) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    thread::spawn(move || {
        signals.forever().try_for_each(|signal| events.send(Event::Signal(signal)))
    });
    Ok(())
}

/// Says where QEMU listens, once it does.
fn announce(options: &Options, qemu: Pid) {
    for forward in &options.forwards {
        #[cfg(target_os = "linux")]
        if let Err(error) = crate::backlog::raise(qemu, forward.host) {
            eprintln!(
                "cokern-runner: a burst of connections may be slow: the backlog stays 1: {error}"
            );
        }
        eprintln!(
            "cokern-runner: the image's port {} is at http://{}/",
            forward.guest, forward.host
        );
    }
    let place = match &options.gdb {
        None => return,
        Some(Gdb::Tcp(address)) => &address.to_string(),
        Some(Gdb::Unix(path)) => path,
    };
    eprintln!("cokern-runner: waiting for gdb: target remote {place}");
}
