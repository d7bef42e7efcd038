//! Building and running C programs as a user of the installed library would.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::{env, fs};

use tempfile::TempDir;

/// The repository's root.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// This process's part of the build directory, so that a runner may start several at once.
/// What processes that have ended left there is cleared away.
fn scratch() -> &'static Path {
    static SCRATCH: OnceLock<PathBuf> = OnceLock::new();
    SCRATCH.get_or_init(|| {
        let target = root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
        let all = target.join("capi-scratch");
        for other in fs::read_dir(&all).into_iter().flatten().flatten() {
            if !Path::new("/proc").join(other.file_name()).exists() {
                _ = fs::remove_dir_all(other.path());
            }
        }
        let own = all.join(std::process::id().to_string());
        fs::create_dir_all(&own).unwrap();
        own
    })
}

/// Where the library is installed. The first call installs it.
pub fn prefix() -> &'static Path {
    static PREFIX: OnceLock<PathBuf> = OnceLock::new();
    PREFIX.get_or_init(|| {
        let prefix = scratch().join("a prefix");
        let mut install = Command::new(env!("CARGO"));
        // Build scripts that watch these would have everything built again.
        let is_of_this_package =
            |name: &str| name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST");
        for (name, _) in env::vars().filter(|(name, _)| is_of_this_package(name)) {
            install.env_remove(name);
        }
        succeed(install.current_dir(root()).args(["xtask", "capi", "--prefix"]).arg(&prefix));
        prefix
    })
}

/// Runs a tool, and returns what it printed.
pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Has the kernel end a child if the thread that started it goes first.
pub(crate) fn tie_to_thread(command: &mut Command) -> &mut Command {
    // SAFETY: the closure makes one system call.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        })
    }
}

/// What a program is linked with.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Linking {
    /// `libcokern.so`, by pkg-config's flags.
    Shared,
    /// `libcokern.a`.
    Static,
    /// No cokern at all. `ON_THREADS` is defined.
    Threads,
}

/// A program that has been built.
pub struct Program {
    directory: TempDir,
}

/// How a program ended.
pub struct Finished {
    /// Its exit status.
    pub status: ExitStatus,
    /// Its standard output.
    pub output: String,
    /// Its standard error.
    pub errors: String,
}

impl Program {
    /// Compiles `sources`, given from the repository's root. Of `extras`, those that begin with a
    /// dash are flags, and the rest are names for pkg-config.
    pub fn build(sources: &[&str], linking: Linking, extras: &[&str]) -> Self {
        let program = Self { directory: TempDir::new_in(scratch()).unwrap() };
        let is_cpp = sources.iter().any(|source| source.ends_with(".cpp"));
        let mut compiler = Command::new(if is_cpp { "c++" } else { "cc" });
        compiler.current_dir(root()).args(["-O2", "-Wall", "-Wextra", "-Werror", "-pthread"]);
        compiler.args(sources).arg("-o").arg(program.path());

        let (flags, mut packages): (Vec<&str>, Vec<&str>) =
            extras.iter().partition(|extra| extra.starts_with('-'));
        let mut pkg_config = Command::new("pkg-config");
        match linking {
            Linking::Shared => {
                pkg_config.env("PKG_CONFIG_PATH", prefix().join("lib/pkgconfig"));
                packages.push("cokern");
            }
            Linking::Static => {
                compiler.arg("-I").arg(prefix().join("include"));
                compiler.arg(prefix().join("lib/libcokern.a"));
            }
            Linking::Threads => _ = compiler.arg("-DON_THREADS"),
        }
        if !packages.is_empty() {
            let found = succeed(pkg_config.args(["--cflags", "--libs"]).args(packages));
            let words = found.replace("\\ ", "\0");
            compiler.args(words.split_whitespace().map(|word| word.replace('\0', " ")));
        }
        succeed(compiler.args(flags));
        program
    }

    /// The executable.
    pub fn path(&self) -> PathBuf {
        self.directory.path().join("program")
    }

    /// A command for it, in a directory of its own. If it hangs, it gets `SIGALRM` in the end.
    pub fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(self.path());
        command.args(arguments).current_dir(self.directory.path()).stdin(Stdio::null());
        // SAFETY: the closure only makes system calls, on a value of its own.
        unsafe {
            command.pre_exec(|| {
                libc::alarm(100);
                let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
                libc::setrlimit(libc::RLIMIT_CORE, &limit);
                libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
                limit.rlim_cur = limit.rlim_max.min(8192);
                libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
                Ok(())
            });
        }
        tie_to_thread(&mut command);
        command
    }

    /// Runs it to its end, whatever that is.
    pub fn finish(&self, arguments: &[&str]) -> Finished {
        let result = self.command(arguments).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Finished {
            status: result.status,
            output: text(&result.stdout),
            errors: text(&result.stderr),
        }
    }

    /// Runs it, and returns its output. It must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        let Finished { status, output, errors } = self.finish(arguments);
        let last: Vec<_> = output.lines().rev().take(5).collect();
        assert!(status.success(), "{arguments:?}: {status}\n{errors}\nlast lines first: {last:#?}");
        output
    }

    /// Runs a program that never ends, until it has written a line to standard error.
    pub fn first_complaint(command: &mut Command) -> String {
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stderr.take().unwrap()).lines().next();
        child.kill().unwrap();
        child.wait().unwrap();
        line.expect("it said nothing").unwrap()
    }

    /// The dynamic symbols of a file that `nm` lists with `option`, without their versions.
    pub fn symbols(file: &Path, option: &str) -> Vec<String> {
        let listing = succeed(Command::new("nm").args(["--dynamic", option]).arg(file));
        let name = |line: &str| Some(line.rsplit(' ').next()?.split('@').next()?.to_owned());
        listing.lines().filter_map(name).collect()
    }

    /// The system calls that the main thread of `command` makes, in order, by name.
    pub fn system_calls(command: &Command) -> Vec<String> {
        let directory = TempDir::new().unwrap();
        let log = directory.path().join("calls");
        let mut strace = Command::new("strace");
        strace.arg("-o").arg(&log).arg(command.get_program()).args(command.get_args());
        succeed(tie_to_thread(&mut strace));
        let name = |line: &str| Some(line.split_once('(')?.0.to_owned());
        fs::read_to_string(log).unwrap().lines().filter_map(name).collect()
    }
}
