//! A cargo runner: boots a bare-metal ELF in QEMU, decodes its defmt log, and exits as it does.

#[cfg(target_os = "linux")]
mod backlog;
mod board;
mod console;
mod log;
mod monitor;
mod options;
mod qemu;
mod session;

use std::fs;
use std::process::ExitCode;

use anyhow::{Context, Result};

use board::Board;
use log::Log;
use options::Request;
use session::End;

// These follow timeout(1) and the shell.
const TIMED_OUT: u8 = 124;
const FAILED: u8 = 125;
const SIGNALLED: u8 = 128;

fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(|error| {
        eprintln!("cokern-runner: {error:#}");
        FAILED
    }))
}

fn run() -> Result<u8> {
    let options = match options::parse(lexopt::Parser::from_env(), |name| std::env::var(name).ok())?
    {
        Request::Boot(options) => options,
        Request::Print(text) => {
            print!("{text}");
            return Ok(0);
        }
    };
    let path = options.image.display();
    let elf = fs::read(&options.image).with_context(|| format!("cannot read {path}"))?;
    let board = Board::for_image(&elf, options.board.as_deref())
        .with_context(|| format!("cannot boot {path}"))?;
    let log = Log::new(&elf, options.defmt_file.as_deref())?;

    Ok(match session::run(board, &options, log)? {
        End::Exited(status) => status,
        End::Signalled(signal) => SIGNALLED + signal as u8,
        End::TimedOut(limit) => {
            eprintln!("cokern-runner: the image was still running after {limit:?} (see --timeout)");
            TIMED_OUT
        }
    })
}
