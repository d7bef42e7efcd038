//! Drives the runner and a real QEMU with the image in `probe/`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Once;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};

const X86: &str = "x86_64-unknown-none";
const ARM: &str = "thumbv7m-none-eabi";
const RISCV32: &str = "riscv32imac-unknown-none-elf";
const RISCV64: &str = "riscv64gc-unknown-none-elf";
const BOARDS: &[(&str, &str)] = &[
    (X86, "microvm"),
    (X86, "q35"),
    (X86, "pc"),
    (ARM, "mps2-an385"),
    (ARM, "mps2-an386"),
    (RISCV32, "virt"),
    (RISCV64, "virt"),
];
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

fn probe(target: &str) -> PathBuf {
    static BUILD: Once = Once::new();
    let out = Path::new(SCRATCH).join("probe");
    BUILD.call_once(|| {
        let status = Command::new(env!("CARGO"))
            .current_dir("tests/probe")
            .env("DEFMT_LOG", "error")
            .args(["build", "--quiet", "--target-dir"])
            .arg(&out)
            .args([X86, ARM, RISCV32, RISCV64].map(|target| format!("--target={target}")))
            .status();
        assert!(status.unwrap().success(), "`cargo xtask test tools` installs the targets");
    });
    out.join(target).join("debug/runner-probe")
}

struct Run(Child);

#[derive(Debug)]
struct Outcome {
    status: Option<i32>,
    out: String,
    errors: String,
}

impl Run {
    fn start(image: impl AsRef<Path>, args: &[&str]) -> Self {
        let child = Command::new(env!("CARGO_BIN_EXE_cokern-runner"))
            .env("COKERN_TIMEOUT", "120")
            .env_remove("COKERN_BOARD")
            .current_dir(SCRATCH)
            .arg(image.as_ref())
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        Self(child.unwrap())
    }

    /// Waits for the prompt, and returns QEMU's process.
    fn qemu(&mut self) -> Pid {
        let mut out = BufReader::new(self.0.stdout.as_mut().unwrap());
        let mut seen = Vec::new();
        out.read_until(b'>', &mut seen).unwrap();
        assert!(seen.ends_with(b">"));
        let runner = self.0.id();
        let entries = fs::read_dir("/proc").unwrap().flatten();
        let mut processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let qemu = processes.find(|&id| stat(id).is_some_and(|(_, parent)| parent == runner));
        Pid::from_raw(qemu.unwrap()).unwrap()
    }

    /// The last word of the runner's next message.
    fn announced(&mut self) -> String {
        let mut line = String::new();
        BufReader::new(self.0.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        line.split_whitespace().last().unwrap().into()
    }

    fn press(mut self, keys: &str) -> Outcome {
        // A runner that refused its arguments may have gone already.
        let _ = self.0.stdin.take().unwrap().write_all(keys.as_bytes());
        let output = self.0.wait_with_output().unwrap();
        Outcome {
            status: output.status.code(),
            out: String::from_utf8(output.stdout).unwrap(),
            errors: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Outcome {
    #[track_caller]
    fn assert(&self, status: i32, message: &str) {
        assert_eq!(self.status, Some(status), "{self:?}");
        assert!(self.errors.contains(message), "{self:?}");
    }
}

/// A process's state and parent.
fn stat(id: i32) -> Option<(String, u32)> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.into(), fields.next()?.parse().ok()?))
}

#[test]
fn the_status_is_the_images() {
    for (target, board) in BOARDS {
        for status in [0, 1, 7] {
            let outcome = Run::start(probe(target), &["--board", board]).press(&status.to_string());
            assert_eq!((outcome.status, &*outcome.errors), (Some(status), ""), "{board}");
        }
    }
}

#[test]
fn a_reset_or_triple_fault_is_a_failure() {
    for (target, board) in BOARDS {
        Run::start(probe(target), &["--board", board]).press("r").assert(125, "reset");
    }
}

#[test]
fn qemus_own_failure_is_not_the_images_status() {
    for target in [X86, RISCV32] {
        let outcome = Run::start(probe(target), &["--qemu", "-no-such-option"]).press("0");
        outcome.assert(125, "could not start");
        outcome.assert(125, "-no-such-option");
    }
}

#[test]
fn a_signal_to_qemu_is_a_failure() {
    for signal in [Signal::TERM, Signal::KILL] {
        let mut run = Run::start(probe(RISCV32), &[]);
        kill_process(run.qemu(), signal).unwrap();
        run.press("").assert(125, "QEMU");
    }
}

#[test]
fn defmt_is_decoded_with_timestamps_and_cannot_drive_the_terminal() {
    for (target, board) in [(ARM, "MPS2-AN385"), (RISCV32, "virt"), (RISCV64, "virt")] {
        let args = ["--board", board, "--icount=0", "--defmt-file=raw.defmt"];
        let outcome = Run::start(probe(target), &args).press("0");
        let log = outcome.out.replace('>', "");
        assert_eq!(log, "1.500000 ERROR answer 42 \\u{1b}[2J\n1.500000 plain\n");
        let raw = fs::read(Path::new(SCRATCH).join("raw.defmt")).unwrap();
        let frames = raw.split(|&byte| byte == 0).filter(|frame| !frame.is_empty());
        assert_eq!(frames.count(), 2);
    }
}

#[test]
fn an_image_without_defmt_is_shown_as_it_is() {
    assert_eq!(Run::start(probe(X86), &[]).press("0").out.replace('>', ""), "L");
}

#[test]
fn a_hung_image_ends_at_the_time_limit() {
    Run::start(probe(X86), &["--timeout", "0.5"]).press("").assert(124, "500ms");
}

#[test]
fn qemu_never_outlives_the_runner() {
    for (signal, status) in
        [(Signal::INT, Some(130)), (Signal::TERM, Some(143)), (Signal::KILL, None)]
    {
        let mut run = Run::start(probe(X86), &[]);
        let qemu = run.qemu().as_raw_nonzero().get();
        kill_process(Pid::from_child(&run.0), signal).unwrap();
        assert_eq!(run.press("").status, status);
        let deadline = Instant::now() + Duration::from_secs(60);
        while stat(qemu).is_some_and(|(state, _)| state != "Z") {
            assert!(Instant::now() < deadline, "QEMU survived {signal:?}");
            thread::sleep(Duration::from_millis(10));
        }
    }
}

#[test]
fn a_forwarded_port_listens_on_loopback_when_announced() {
    for (target, board) in [(X86, "microvm"), (X86, "q35"), (X86, "pc"), (RISCV64, "virt")] {
        let mut run = Run::start(probe(target), &["--board", board, "--forward", "80"]);
        let url = run.announced();
        let port = url.strip_prefix("http://127.0.0.1:").unwrap().trim_end_matches('/');
        TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
        run.press("0").assert(0, "");
    }
}

#[test]
fn a_forwarded_port_queues_a_burst_of_connections() {
    let mut run = Run::start(probe(X86), &["--forward", "80"]);
    let url = run.announced();
    let address = url.trim_start_matches("http://").trim_end_matches('/').parse().unwrap();
    // Stopped, QEMU accepts nothing, so every connection has to fit in the backlog.
    let qemu = run.qemu();
    kill_process(qemu, Signal::STOP).unwrap();
    let connect = |_| TcpStream::connect_timeout(&address, Duration::from_secs(30));
    let burst: Result<Vec<_>, _> = (0..64).map(connect).collect();
    kill_process(qemu, Signal::CONT).unwrap();
    run.press("0").assert(0, "");
    burst.unwrap();
}

#[test]
fn the_image_waits_for_gdb() {
    fn resume(mut stub: impl Read + Write) {
        // Asks why it stopped, then detaches.
        stub.write_all(b"$?#3f").unwrap();
        let mut reply = [0; 5];
        stub.read_exact(&mut reply).unwrap();
        assert_eq!(&reply, b"+$T05");
        stub.write_all(b"+$D#44").unwrap();
        let mut replies = BufReader::new(stub);
        replies.skip_until(b'K').unwrap();
    }

    let mut run = Run::start(probe(X86), &["--gdb", "0"]);
    resume(TcpStream::connect(run.announced()).unwrap());
    run.press("3").assert(3, "");

    let socket = std::env::temp_dir().join(format!("gdb,{}", std::process::id()));
    let mut run = Run::start(probe(X86), &["--gdb", socket.to_str().unwrap()]);
    resume(UnixStream::connect(run.announced()).unwrap());
    run.press("3").assert(3, "");
    assert!(!socket.exists());
}

#[test]
fn libtest_arguments_are_understood() {
    let args =
        ["--nocapture", "--test-threads", "1", "--color=never", "-q", "-Zunstable-options", "name"];
    Run::start(probe(X86), &args).press("2").assert(2, "filters");
    assert_eq!(
        Run::start(probe(X86), &["--list", "--format", "terse"]).press("").out,
        "image: test\n"
    );
    assert_eq!(Run::start(probe(X86), &["--list", "--ignored"]).press("").out, "");
}

#[test]
fn bad_input_gets_a_clear_error() {
    let refused = |image: &Path, args: &[&str], message| {
        Run::start(image, args).press("0").assert(125, message);
    };
    let (x86, arm) = (&probe(X86), &probe(ARM));
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    refused(Path::new("absent"), &[], "cannot read absent");
    refused(Path::new(manifest), &[], "not an ELF");
    refused(arm, &[], "microbit, mps2-an385");
    refused(arm, &["--board=microbit", "--forward=80"], "no virtio bus");
    refused(x86, &["--board=virt"], "microvm, q35, pc");
    refused(x86, &["--bord=q35"], "--bord");
    refused(x86, &["--timeout=-1"], "not a number of seconds");
    refused(x86, &["--forward=80,restrict=off"], "takes ports");

    fs::write(Path::new(SCRATCH).join("precious"), "").unwrap();
    refused(x86, &["--gdb=precious"], "already exists");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let forward = format!("--forward={}:80", taken.local_addr().unwrap().port());
    refused(x86, &[&forward], "cannot listen");
}
