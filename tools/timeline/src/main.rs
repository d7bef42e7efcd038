//! Turns a run of a cokern program into a timeline that Perfetto opens.

mod record;
mod run;
mod timeline;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::{self, Path, PathBuf};
use std::process::{self, Command, ExitCode};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use lexopt::prelude::*;

const USAGE: &str = "\
Usage: cokern-timeline [-o FILE] COMMAND...
       cokern-timeline [-o FILE] --log LOG

Writes a timeline for https://ui.perfetto.dev, and lists the tasks with the longest turns.
The program must be built with cokern's `trace` feature.

  COMMAND...         a program, a test or an image to run; Ctrl-C ends it and keeps the timeline
                     for example: cargo run --features cokern/trace
  --log LOG          a decoded defmt log, or a file that COKERN_TRACE named; - is standard input
  -o, --output FILE  where the timeline goes [default: timeline.json]";

enum Source {
    Command(OsString, Vec<OsString>),
    Log(PathBuf),
}

fn main() -> ExitCode {
    convert().unwrap_or_else(|error| {
        eprintln!("cokern-timeline: {error:#}");
        ExitCode::FAILURE
    })
}

fn convert() -> Result<ExitCode> {
    let Some((source, output)) = parse_arguments()? else {
        println!("{USAGE}");
        return Ok(ExitCode::SUCCESS);
    };
    let (log, status) = match source {
        Source::Command(program, arguments) => {
            record_command(Command::new(program).args(arguments), &output)?
        }
        Source::Log(path) => (read_log(&path).with_context(|| format!("cannot read {path:?}"))?, 0),
    };
    let log = String::from_utf8_lossy(&log);
    let (runs, damaged) = record::runs_in(&log);
    if damaged > 0 {
        eprintln!("cokern-timeline: skipped {damaged} damaged records");
    }
    ensure!(status == 0 || !runs.is_empty(), "the command failed before it recorded anything");
    ensure!(!runs.is_empty(), "nothing was recorded: build with `--features cokern/trace`");

    let write = || timeline::write(&runs, BufWriter::new(File::create(&output)?));
    let summary = write().with_context(|| format!("cannot write {output:?}"))?;
    eprintln!("\n{summary}\nOpen {} at https://ui.perfetto.dev", output.display());
    Ok(status.into())
}

/// `None` asks for help.
fn parse_arguments() -> Result<Option<(Source, PathBuf)>> {
    let mut parser = lexopt::Parser::from_env();
    let (mut source, mut output) = (None, PathBuf::from("timeline.json"));
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => return Ok(None),
            Short('o') | Long("output") => output = parser.value()?.into(),
            Long("log") | Value(_) if source.is_some() => bail!("give one log or one command"),
            Long("log") => source = Some(Source::Log(parser.value()?.into())),
            Value(program) => source = Some(Source::Command(program, parser.raw_args()?.collect())),
            _ => bail!("{}\n\n{USAGE}", argument.unexpected()),
        }
    }
    if let Some(Source::Log(log)) = &source {
        let is_same =
            matches!((log.canonicalize(), output.canonicalize()), (Ok(a), Ok(b)) if a == b);
        ensure!(!is_same, "the timeline would replace the log: choose another file with -o");
    }
    Ok(Some((source.with_context(|| format!("there is nothing to read\n\n{USAGE}"))?, output)))
}

fn read_log(path: &Path) -> io::Result<Vec<u8>> {
    if path != Path::new("-") {
        return fs::read(path);
    }
    outlast_interrupts()?;
    let mut log = Vec::new();
    io::stdin().read_to_end(&mut log)?;
    Ok(log)
}

/// Returns the command's records and its exit status.
fn record_command(command: &mut Command, output: &Path) -> Result<(Vec<u8>, u8)> {
    // Beside the output, so that a bad directory is found before the run and not after it.
    let records = path::absolute(output)?.with_extension(format!("{}.records", process::id()));
    File::create_new(&records).with_context(|| format!("cannot write beside {output:?}"))?;
    outlast_interrupts()?;
    let status = command.env("COKERN_TRACE", &records).status();
    let log = fs::read(&records);
    fs::remove_file(&records)?;
    let status = status.with_context(|| format!("cannot run {:?}", command.get_program()))?;
    Ok((log?, status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
}

/// Ctrl-C also reaches the program that is being traced, whose end is what this one waits for.
fn outlast_interrupts() -> io::Result<()> {
    signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::default()).map(drop)
}
