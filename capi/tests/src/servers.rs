//! Debian's servers, each on loopback with a temporary directory, for as long as a value lives.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::program::{succeed, tie_to_thread};

struct Server {
    child: Child,
    /// The signal on which it stops at once, with any children of its own.
    stop: libc::c_int,
    _directory: TempDir,
}

impl Server {
    /// Starts what `command` makes for a free port, and waits for `greeting` in its output.
    fn start(
        directory: TempDir,
        greeting: &str,
        stop: libc::c_int,
        command: impl Fn(&Path, &str) -> Command,
    ) -> (Self, u16) {
        let log_path = directory.path().join("log");
        let read_log = || fs::read_to_string(&log_path).unwrap();
        // Something else may take the port first.
        for _ in 0..5 {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let log = File::create(&log_path).unwrap();
            let mut command = command(directory.path(), &port.to_string());
            command.current_dir(&directory).stdin(Stdio::null());
            command.stdout(log.try_clone().unwrap()).stderr(log);
            let started = tie_to_thread(&mut command).spawn();
            let mut child = started.unwrap_or_else(|error| panic!("{command:?}: {error}"));
            let deadline = Instant::now() + Duration::from_secs(120);
            while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
                if read_log().contains(greeting) {
                    return (Self { child, stop, _directory: directory }, port);
                }
                thread::sleep(Duration::from_millis(10));
            }
            child.kill().unwrap();
            child.wait().unwrap();
        }
        panic!("the server did not start:\n{}", read_log());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // SAFETY: it has not been waited for, so the id is still this child's.
        unsafe { libc::kill(self.child.id() as libc::pid_t, self.stop) };
        _ = self.child.wait();
    }
}

/// A `redis-server` that keeps nothing on disk.
pub struct Redis {
    /// Its port on 127.0.0.1.
    pub port: u16,
    _server: Server,
}

impl Redis {
    /// Returns once it takes connections.
    pub fn start() -> Self {
        let command = |_: &Path, port: &str| {
            let mut redis = Command::new("redis-server");
            redis.args(["--bind", "127.0.0.1", "--port", port, "--save", ""]);
            redis.args(["--tcp-backlog", "2048", "--maxclients", "2048"]);
            redis
        };
        let (_server, port) =
            Server::start(TempDir::new().unwrap(), "Ready to accept", libc::SIGKILL, command);
        Self { port, _server }
    }
}

/// A PostgreSQL cluster.
pub struct Postgres {
    /// What libpq needs to reach it.
    pub connection: String,
    _server: Server,
}

impl Postgres {
    /// Returns once it takes connections.
    pub fn start() -> Self {
        let directory = TempDir::new().unwrap();
        // Any local user can reach the port, and the directory's name is not a secret.
        let random = fs::read_to_string("/proc/sys/kernel/random/uuid").unwrap();
        let password = random.trim();
        let password_file = directory.path().join("password");
        fs::write(&password_file, password).unwrap();
        if let Some(user) = unprivileged_user() {
            for path in [directory.path(), &password_file] {
                std::os::unix::fs::chown(path, Some(user), Some(user)).unwrap();
            }
        }
        fs::set_permissions(&directory, std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .unwrap();

        let mut initdb = postgres_tool("initdb");
        initdb.args([
            "--no-sync",
            "--no-locale",
            "--username=test",
            "--auth=md5",
            "--pwfile=password",
        ]);
        succeed(initdb.arg("data").current_dir(&directory));
        let command = |_: &Path, port: &str| {
            let mut postgres = postgres_tool("postgres");
            postgres.args(["-D", "data", "-F", "-h", "127.0.0.1", "-p", port, "-k", ""]);
            postgres
        };
        let (_server, port) = Server::start(directory, "ready to accept", libc::SIGQUIT, command);
        let connection = format!(
            "host=localhost hostaddr=127.0.0.1 port={port} user=test password={password} \
             dbname=postgres gssencmode=disable"
        );
        Self { connection, _server }
    }
}

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
fn unprivileged_user() -> Option<u32> {
    // SAFETY: it has no precondition.
    (unsafe { libc::geteuid() } == 0).then_some(65534)
}

/// Debian keeps the server's programs off the path, by version.
fn postgres_tool(name: &str) -> Command {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let tools = versions.map(|version| version.path().join("bin").join(name));
    let mut command =
        Command::new(tools.filter(|tool| tool.exists()).max().unwrap_or(PathBuf::from(name)));
    if let Some(user) = unprivileged_user() {
        command.uid(user).gid(user);
    }
    command
}
