//! The command line.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use lexopt::prelude::*;

const USAGE: &str = "\
Usage: cokern-runner [OPTION...] IMAGE [OPTION...]

Boots an ELF image in QEMU. Its defmt log goes to standard output, and its console is on
standard input and output. Ctrl-C ends it.

  --board NAME            x86_64: microvm (default), q35, pc
                          Arm:    microbit, mps2-an385, mps2-an386, mps2-an505
                          RISC-V: virt (default)                        [env: COKERN_BOARD]
  --timeout SECONDS       end the image after this long; 0 for never. By default 60 for
                          an image from `cargo test`, otherwise never   [env: COKERN_TIMEOUT]
  --icount SHIFT          run on virtual time, 2^SHIFT ns for each instruction
  --forward [HOST:]GUEST  add a virtio-net device, cut off from everything but this TCP port,
                          which is forwarded from 127.0.0.1 (by default from a free port)
  --gdb PORT|SOCKET       wait for gdb on a port of 127.0.0.1 (0: a free one) or a Unix socket
  --defmt-file FILE       also keep the undecoded log
  --qemu ARG              pass one more argument to QEMU

The exit status is the image's: on x86_64 it writes 0x40 + STATUS to port 0xf4, elsewhere it
exits through semihosting. 124 means the time limit, and 125 a reset or a failure of QEMU.
";

const TEST_TIME_LIMIT: Duration = Duration::from_secs(60);

/// What `cargo test` and `cargo bench` may pass on, meant for libtest.
const LIBTEST_FLAGS: &[&str] = &[
    "bench",
    "ensure-time",
    "exact",
    "exclude-should-panic",
    "fail-fast",
    "force-run-in-process",
    "include-ignored",
    "no-capture",
    "nocapture",
    "quiet",
    "report-time",
    "show-output",
    "shuffle",
    "test",
];
const LIBTEST_SETTINGS: &[&str] =
    &["color", "format", "logfile", "shuffle-seed", "skip", "test-threads"];

/// What the command line asks for.
pub enum Request {
    Boot(Options),
    Print(String),
}

/// How to boot; [`USAGE`] describes each field.
#[derive(Default)]
pub struct Options {
    pub image: PathBuf,
    pub board: Option<String>,
    pub timeout: Option<Duration>,
    pub icount: Option<u8>,
    pub forwards: Vec<Forward>,
    pub gdb: Option<Gdb>,
    pub defmt_file: Option<PathBuf>,
    pub qemu_args: Vec<OsString>,
}

/// A guest's TCP port and where it appears on this machine.
pub struct Forward {
    pub host: SocketAddr,
    pub guest: NonZeroU16,
}

/// Where the gdb stub listens.
pub enum Gdb {
    Tcp(SocketAddr),
    Unix(String),
}

/// Reads the arguments, then the environment for what they leave open.
pub fn parse(mut args: lexopt::Parser, env: impl Fn(&str) -> Option<String>) -> Result<Request> {
    let mut options = Options::default();
    let (mut image, mut timeout) = (None, None);
    let (mut list, mut only_ignored, mut filtered) = (false, false, false);

    while let Some(arg) = args.next()? {
        match arg {
            Long("board") => options.board = Some(args.value()?.string()?),
            Long("timeout") => timeout = Some(args.value()?.string()?),
            Long("icount") => options.icount = Some(args.value()?.parse().context("--icount")?),
            Long("forward") => options.forwards.push(forward(&args.value()?.string()?)?),
            Long("gdb") => options.gdb = Some(gdb(args.value()?.string()?)?),
            Long("defmt-file") => options.defmt_file = Some(args.value()?.into()),
            Long("qemu") => options.qemu_args.push(args.value()?),
            Long("help") | Short('h') => return Ok(Request::Print(USAGE.into())),
            Long("version") | Short('V') => {
                let version = concat!("cokern-runner ", env!("CARGO_PKG_VERSION"), "\n");
                return Ok(Request::Print(version.into()));
            }
            Value(path) if image.is_none() => image = Some(PathBuf::from(path)),

            Value(_) => filtered = true,
            Long("list") => list = true,
            Long("ignored") => only_ignored = true,
            Short('q') => {}
            Short('Z') => drop(args.value()?),
            Long(name) if LIBTEST_FLAGS.contains(&name) => {}
            Long(name) if LIBTEST_SETTINGS.contains(&name) => drop(args.value()?),
            _ => bail!("{} (see --help)", arg.unexpected()),
        }
    }
    options.image = image.context("name the image to boot (see --help)")?;

    // To libtest's callers an image is a single test, and never an ignored one.
    if only_ignored {
        return Ok(Request::Print(String::new()));
    } else if list {
        return Ok(Request::Print("image: test\n".into()));
    } else if filtered {
        eprintln!("cokern-runner: test filters do not reach an image; running all of it");
    }

    let env = |name| env(name).filter(|value| !value.is_empty());
    options.board = options.board.or_else(|| env("COKERN_BOARD"));
    options.timeout = match timeout.or_else(|| env("COKERN_TIMEOUT")) {
        Some(seconds) => time_limit(&seconds)?,
        None => (is_test(&options.image) && options.gdb.is_none()).then_some(TEST_TIME_LIMIT),
    };
    Ok(Request::Boot(options))
}

/// Cargo runs tests from `deps/`, and programs and examples from elsewhere.
fn is_test(image: &Path) -> bool {
    image.parent().is_some_and(|dir| dir.ends_with("deps"))
}

fn time_limit(seconds: &str) -> Result<Option<Duration>> {
    let limit = seconds.trim().parse().ok();
    let limit = limit.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let limit =
        limit.with_context(|| format!("the timeout {seconds:?} is not a number of seconds"))?;
    Ok(Some(limit).filter(|limit| !limit.is_zero()))
}

fn forward(ports: &str) -> Result<Forward> {
    let (host, guest) = ports.split_once(':').unwrap_or(("0", ports));
    let (Ok(host), Ok(guest)) = (host.parse(), guest.parse()) else {
        bail!("--forward takes ports, as in 80 or 8080:80, not {ports:?}");
    };
    let host = loopback(host)?;
    Ok(Forward { host, guest })
}

fn gdb(place: String) -> Result<Gdb> {
    // gdb's own spellings of a local port would otherwise become file names.
    let port = match place.split_once(':') {
        Some(("" | "localhost" | "127.0.0.1", port)) => port,
        Some(_) if !place.contains('/') => bail!("--gdb listens on 127.0.0.1 only, not {place:?}"),
        _ if place.bytes().all(|byte| byte.is_ascii_digit()) => &place,
        // QEMU would delete whatever is there.
        _ if Path::new(&place).symlink_metadata().is_ok() => bail!("--gdb: {place} already exists"),
        _ => return Ok(Gdb::Unix(place)),
    };
    let port = port.parse().with_context(|| format!("--gdb {place:?}"))?;
    loopback(port).map(Gdb::Tcp)
}

/// Checks that the port is free, or finds a free one for 0.
fn loopback(port: u16) -> Result<SocketAddr> {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).and_then(|it| it.local_addr());
    address.with_context(|| format!("cannot listen on 127.0.0.1:{port}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(args: &[&str], from_env: &str) -> Option<u64> {
        let env = |name: &str| (name == "COKERN_TIMEOUT").then(|| from_env.into());
        match parse(lexopt::Parser::from_args(args), env).unwrap() {
            Request::Boot(options) => options.timeout.map(|limit| limit.as_secs()),
            Request::Print(text) => panic!("{text}"),
        }
    }

    #[test]
    fn only_tests_have_a_time_limit_by_default() {
        assert_eq!(limit(&["debug/deps/suite-01ab"], ""), Some(60));
        assert_eq!(limit(&["debug/deps/suite-01ab", "--gdb=0"], ""), None);
        assert_eq!(limit(&["debug/server"], ""), None);
    }

    #[test]
    fn the_last_option_wins_and_the_environment_comes_after() {
        assert_eq!(limit(&["server"], "5"), Some(5));
        assert_eq!(limit(&["--timeout=9", "server", "--timeout=7"], "5"), Some(7));
        assert_eq!(limit(&["deps/suite", "--timeout=0"], "5"), None);
    }
}
