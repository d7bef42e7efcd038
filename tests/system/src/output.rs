//! What a tool printed, and claims about it.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::paths;

pub struct Output {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    /// Standard output, and then standard error.
    pub text: String,
}

impl Output {
    pub fn of(command: Cmd) -> Result<Self> {
        let output = command.quiet().ignore_status().output()?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into();
        Ok(Self { status: output.status.code(), text })
    }

    /// Runs gdb with cokern's script on `files`.
    pub fn of_gdb(sh: &Shell, files: &[&Path], commands: &[&str]) -> Result<Self> {
        let script = paths::root().join("tools/cokern-gdb.py");
        let commands = commands.iter().flat_map(|command| ["-ex", command]).map(OsStr::new);
        let gdb =
            cmd!(sh, "timeout 300 gdb-multiarch -nx -batch -x {script} {commands...} {files...}");
        let output = Self::of(gdb)?;
        output.lacks(&["Python Exception", "Backtrace stopped"])?;
        Ok(output)
    }

    pub fn ended_with(&self, status: Option<i32>) -> Result<&Self> {
        ensure!(
            self.status == status,
            "ended with {:?}, not {status:?}:\n{}",
            self.status,
            self.text
        );
        Ok(self)
    }

    /// These come in this order. Any run of spaces matches any other.
    pub fn has(&self, parts: &[&str]) -> Result<&Self> {
        let text =
            self.text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        let mut rest = text.as_str();
        for part in parts {
            let found = rest.split_once(part);
            rest = found.with_context(|| format!("{part:?} is missing from:\n{}", self.text))?.1;
        }
        Ok(self)
    }

    pub fn lacks(&self, parts: &[&str]) -> Result<&Self> {
        for part in parts {
            ensure!(!self.text.contains(part), "{part:?} should not be in:\n{}", self.text);
        }
        Ok(self)
    }

    /// The number that follows these parts.
    pub fn number_after(&self, parts: &[&str]) -> Result<f64> {
        let rest = parts.iter().try_fold(&*self.text, |rest, part| Some(rest.split_once(part)?.1));
        let digits =
            rest.and_then(|rest| rest.split(|c: char| !c.is_ascii_digit() && c != '.').next());
        let number = digits.and_then(|digits| digits.parse().ok());
        number.with_context(|| format!("no number follows {parts:?} in:\n{}", self.text))
    }

    /// gdb's frames under `heading` pass through `functions`, and end where every task starts.
    pub fn has_task_backtrace(&self, heading: &str, functions: &[&str]) -> Result<&Self> {
        let after = self.text.split_once(heading).map_or("", |(_, after)| after);
        let frames: Vec<_> = after.lines().skip(1).take_while(|line| !line.is_empty()).collect();
        let last = frames.iter().rfind(|line| line.starts_with('#')).unwrap_or(&"");
        let ends = last.contains("cokern_start") || last.contains("::start");
        ensure!(ends, "the backtrace of {heading} does not end at the entry:\n{}", self.text);
        Self { status: None, text: frames.join("\n") }.has(functions)?.lacks(&["?? ()"])?;
        Ok(self)
    }
}
