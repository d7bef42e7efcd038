//! The QEMU process.

use std::io::{BufRead, BufReader};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};

use anyhow::{Context, Result};
use rustix::io::{FdFlags, fcntl_setfd};

use crate::board::{Board, Cpu};
use crate::options::{Gdb, Options};

/// A running QEMU, which ends when this is dropped.
pub struct Qemu(pub Child);

/// Our ends of QEMU's streams.
pub struct Streams {
    pub log: ChildStdout,
    pub complaints: ChildStderr,
    pub console: UnixStream,
    pub monitor: UnixStream,
}

impl Qemu {
    /// Starts QEMU with the processor halted.
    pub fn start(board: &Board, options: &Options) -> Result<(Self, Streams)> {
        let (program, package) = board.cpu.emulator();
        let mut command = Command::new(program);
        let (console, _inherited) = attach_socket(&mut command, "console")?;
        let (monitor, _inherited) = attach_socket(&mut command, "monitor")?;
        add_machine(&mut command, board, options);
        add_network(&mut command, board, options)?;
        add_debugger(&mut command, options);
        command.args(&options.qemu_args);

        // In a group of its own, so that Ctrl-C reaches only the runner.
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        #[cfg(target_os = "linux")]
        end_with_parent(&mut command);
        let mut child = command
            .spawn()
            .with_context(|| format!("cannot start {program} (Debian package {package})"))?;
        let streams = Streams {
            log: child.stdout.take().expect("it was piped"),
            complaints: child.stderr.take().expect("it was piped"),
            console,
            monitor,
        };
        Ok((Self(child), streams))
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Prints QEMU's messages, but for the warning that a board's built-in network card is unplugged.
pub fn show_complaints(complaints: ChildStderr) {
    for line in BufReader::new(complaints).split(b'\n').map_while(Result::ok) {
        if !line.ends_with(b"has no peer") {
            eprintln!("{}", String::from_utf8_lossy(&line));
        }
    }
}

/// Adds a character device. Returns our end, and QEMU's, to be kept open until it has started.
fn attach_socket(command: &mut Command, id: &str) -> Result<(UnixStream, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    fcntl_setfd(&theirs, FdFlags::empty())?;
    let fd = theirs.as_raw_fd();
    command.args(["-chardev", &format!("socket,id={id},fd={fd}")]);
    Ok((ours, theirs))
}

fn add_machine(command: &mut Command, board: &Board, options: &Options) {
    command.args(["-machine", board.name, "-kernel"]).arg(&options.image);
    // Semihosting writes `:tt` to QEMU's standard output, so every kind of log goes there.
    let common = "-nodefaults -no-user-config -display none -no-reboot -S
        -mon chardev=monitor,mode=control -chardev file,id=log,path=/dev/stdout,append=on";
    let wiring = match board.cpu {
        Cpu::X86 => {
            "-serial chardev:log -device isa-serial,chardev=console,index=1
            -device isa-debug-exit,iobase=0xf4,iosize=4"
        }
        _ => "-serial chardev:console -semihosting-config enable=on,target=native,chardev=log",
    };
    command.args(common.split_whitespace()).args(wiring.split_whitespace());
    if matches!(board.cpu, Cpu::Riscv32 | Cpu::Riscv64) {
        command.args(["-bios", "none"]);
    }
    if let Some(shift) = options.icount {
        // Without `sleep=off`, idle time follows the host's clock and runs do not repeat.
        command.args(["-icount", &format!("shift={shift},sleep=off")]);
    }
}

fn add_network(command: &mut Command, board: &Board, options: &Options) -> Result<()> {
    command.args(["-nic", "none"]);
    if options.forwards.is_empty() {
        return Ok(());
    }
    let device = board.network_device;
    let device = device.with_context(|| format!("--forward: {} has no virtio bus", board.name))?;
    let mut network = String::from("user,id=net,restrict=on");
    for forward in &options.forwards {
        network += &format!(",hostfwd=tcp:{}-:{}", forward.host, forward.guest);
    }
    command.args(["-netdev", &network, "-device", &format!("{device},netdev=net")]);
    Ok(())
}

fn add_debugger(command: &mut Command, options: &Options) {
    let place = match &options.gdb {
        None => return,
        Some(Gdb::Tcp(at)) => format!("host={},port={},nodelay=on", at.ip(), at.port()),
        // A single comma would start another of QEMU's settings.
        Some(Gdb::Unix(path)) => format!("path={}", path.replace(',', ",,")),
    };
    let socket = format!("socket,id=gdb,server=on,wait=off,{place}");
    command.args(["-chardev", &socket, "-gdb", "chardev:gdb"]);
}

/// Covers the one end that the runner cannot clean up after: being killed outright.
#[cfg(target_os = "linux")]
fn end_with_parent(command: &mut Command) {
    use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};

    let runner = getpid();
    let arrange = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if getppid() != Some(runner) {
            return Err(rustix::io::Errno::SRCH.into());
        }
        Ok(())
    };
    // SAFETY: between fork and exec this makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(arrange) };
}
