//! Turns the image's defmt stream into lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use defmt_decoder::{DecodeError, Frame, Table};
use defmt_parser::Fragment;

/// How to show an image's log.
pub struct Log {
    /// An image without defmt has its bytes shown as they are.
    table: Option<Table>,
    copy: Option<File>,
    /// Where cokern's trace records go instead of standard output.
    trace: Option<File>,
}

impl Log {
    /// Reads the image's format strings. The undecoded stream will also go to `copy`.
    pub fn new(elf: &[u8], copy: Option<&Path>) -> Result<Self> {
        let create = |path: &Path| {
            File::create(path).with_context(|| format!("cannot create {}", path.display()))
        };
        let append = |path: PathBuf| {
            let file = File::options().create(true).append(true).open(&path);
            file.with_context(|| format!("cannot trace to {}", path.display()))
        };
        let trace = std::env::var_os("COKERN_TRACE").filter(|path| !path.is_empty());
        Ok(Self {
            trace: trace.map(PathBuf::from).map(append).transpose()?,
            table: Table::parse(elf).context("cannot read the image's defmt table")?,
            copy: copy.map(create).transpose()?,
        })
    }

    /// Prints the stream until it ends.
    pub fn show(mut self, stream: impl Read) -> Result<()> {
        let mut stream = BufReader::new(stream);
        let mut decoder =
            self.table.as_ref().map(|table| (table.new_stream_decoder(), table.encoding()));
        let colour = io::stdout().is_terminal();
        loop {
            let bytes = stream.fill_buf()?;
            if bytes.is_empty() {
                return Ok(());
            }
            if let Some(copy) = &mut self.copy {
                copy.write_all(bytes)?;
            }
            let mut out = io::stdout().lock();
            if let Some((decoder, encoding)) = &mut decoder {
                decoder.received(bytes);
                loop {
                    match decoder.decode() {
                        Ok(frame) => match self.trace.as_mut().filter(|_| is_trace(&frame)) {
                            Some(trace) => writeln!(trace, "{}", frame.display_message())?,
                            None => writeln!(out, "{}", line(&frame, colour))?,
                        },
                        Err(DecodeError::UnexpectedEof) => break,
                        Err(DecodeError::Malformed) => {
                            ensure!(encoding.can_recover(), "the defmt stream is corrupt");
                            eprintln!("cokern-runner: skipped a malformed defmt frame");
                        }
                    }
                }
            } else {
                out.write_all(bytes)?;
            }
            out.flush()?;
            let length = bytes.len();
            stream.consume(length);
        }
    }
}

/// Goes by the format string, so that no text which the image logs can pass for a record.
fn is_trace(frame: &Frame) -> bool {
    matches!(frame.fragments().first(), Some(Fragment::Literal(start)) if start == "cokern-trace ")
}

/// `TIMESTAMP LEVEL message`, less what the frame lacks.
fn line(frame: &Frame, colour: bool) -> String {
    let mut line = String::new();
    if let Some(timestamp) = frame.display_timestamp() {
        line += &format!("{timestamp} ");
    }
    if let Some(level) = frame.level() {
        let name = format!("{:<5}", level.as_str().to_uppercase());
        line += &match level.as_str() {
            "error" if colour => format!("\x1b[31m{name}\x1b[0m "),
            "warn" if colour => format!("\x1b[33m{name}\x1b[0m "),
            _ => format!("{name} "),
        };
    }
    // A message may quote what a network client sent, which must not drive the terminal.
    for character in frame.display_message().to_string().chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}
