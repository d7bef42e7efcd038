//! Rust's own blocking calls, and crates built on them, with the hooks linked in.

use cokern_hooks as _;

use cokern::{Duration, JoinHandle, run, sim, spawn, timeout};
use cokern_c_tests::{Http, Program, Redis};
use redis::Commands;
use std::cell::RefCell;
use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::{env, io, thread};

cokern::stack_pool!(STACKS, count = 256, size = 512 * 1024);

/// Runs that many tasks side by side, and returns their results.
fn copies<T: 'static>(count: usize, body: impl Fn(usize) -> T + Clone + 'static) -> Vec<T> {
    run(|| {
        let start = |index| {
            let body = body.clone();
            spawn(&STACKS, move || body(index)).unwrap()
        };
        let tasks: Vec<JoinHandle<T>> = (0..count).map(start).collect();
        tasks.into_iter().map(|task| task.join().unwrap()).collect()
    })
}

#[test]
fn thread_sleep_parks_the_task_even_in_virtual_time() {
    let woken = Rc::new(RefCell::new(Vec::new()));
    sim::run(|| {
        for hours in [3, 1, 2] {
            let woken = woken.clone();
            let sleeper = move || {
                thread::sleep(Duration::from_secs(hours * 3600));
                woken.borrow_mut().push(hours);
            };
            spawn(&STACKS, sleeper).unwrap().detach();
        }
    });
    assert_eq!(*woken.borrow(), [1, 2, 3]);
}

#[test]
fn std_tcp_clients_and_servers_share_a_thread() {
    let listener = Rc::new(TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    copies(40, move |index| {
        let mut received = Vec::new();
        if index % 2 == 0 {
            let (mut stream, _) = listener.accept().unwrap();
            stream.read_to_end(&mut received).unwrap();
            return stream.write_all(&received).unwrap();
        }
        let sent = vec![index as u8; 1 << 20];
        let mut stream = TcpStream::connect(("localhost", port)).unwrap();
        stream.write_all(&sent).unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        stream.read_to_end(&mut received).unwrap();
        assert!(received == sent);
    });
}

#[test]
fn a_sockets_timeout_and_a_tasks_are_told_apart() {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let receive = || socket.recv(&mut [0]).unwrap_err().kind();
    let (short, long) = (Duration::from_millis(5), Duration::from_secs(1000));
    run(|| {
        socket.set_read_timeout(Some(short)).unwrap();
        assert_eq!(timeout(long, receive), ErrorKind::WouldBlock);
        socket.set_read_timeout(Some(long)).unwrap();
        assert_eq!(timeout(short, receive), ErrorKind::TimedOut);
    });
}

#[test]
fn a_cancelled_sleep_ends_on_time_and_does_not_panic() {
    sim::run(|| {
        let began = cokern::Instant::now();
        let sleeper = spawn(&STACKS, || thread::sleep(Duration::from_secs(10))).unwrap();
        cokern::sleep(Duration::from_secs(4)).unwrap();
        sleeper.cancel();
        assert_eq!(sleeper.join(), Ok(()));
        assert_eq!(began.elapsed().as_secs(), 10);
    });
}

#[test]
fn a_descriptor_serves_one_run_after_another() {
    let (near, far) = UnixStream::pair().unwrap();
    let ends = Rc::new((near, far));
    for _ in 0..3 {
        let ends = ends.clone();
        let counts = copies(2, move |index| match index {
            0 => (&ends.0).read(&mut [0; 8]).unwrap(),
            _ => (&ends.1).write(b"abc").unwrap(),
        });
        assert_eq!(counts, [3, 3]);
    }
}

#[test]
fn redis_clients_block_in_blpop_together() {
    const CLIENTS: usize = 100;
    let server = Redis::start();
    let client = redis::Client::open(("127.0.0.1", server.port)).unwrap();
    // The last starts a relay, which each hands on to the one before it.
    let batons = copies(CLIENTS, move |index| {
        let mut connection = client.get_connection().unwrap();
        let (_, baton): (String, usize) = match index + 1 {
            CLIENTS => Default::default(),
            next => connection.blpop(next, 0.0).unwrap(),
        };
        let () = connection.rpush(index, baton + 1).unwrap();
        baton
    });
    assert!(batons.into_iter().eq((0..CLIENTS).rev()));
}

#[test]
fn ureq_requests_run_at_once() {
    let port = Http::start(20).port;
    copies(20, move |index| {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let mut response = agent.get(format!("http://localhost:{port}/{index}")).call().unwrap();
        let body = response.body_mut().read_to_string().unwrap();
        assert!(body == format!("/{index}").repeat(Http::REPEATS));
    });
}

/// In the first process, a command that runs the calling test again. In that one, `None`.
fn again() -> Option<Command> {
    env::var_os("COKERN_TEST_CHILD").is_none().then(|| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
        command.env("COKERN_TEST_CHILD", "1");
        command
    })
}

#[test]
fn tasks_print_whole_lines_to_a_full_pipe() {
    const LENGTH: usize = 200_000;
    let line = |index: usize| index.to_string().repeat(LENGTH);
    let Some(mut child) = again() else {
        copies(4, move |index| writeln!(io::stdout(), "\n{}", line(index)).unwrap());
        return;
    };
    let end = child.stderr(Stdio::inherit()).output().unwrap();
    let output = String::from_utf8(end.stdout).unwrap();
    assert!(end.status.success());
    assert!(output.lines().filter(|line| line.len() > 1000).eq((0..4).map(line)));
}

#[test]
fn a_std_mutex_held_by_a_parked_task_is_reported() {
    static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let Some(mut child) = again() else {
        // SAFETY: it has no precondition.
        unsafe { libc::alarm(180) };
        copies(2, |_| LOCK.lock().map(|_guard| thread::sleep(Duration::from_millis(1))).is_ok());
        return;
    };
    let complaint = Program::first_complaint(&mut child);
    assert!(complaint.contains("a task has blocked thread"), "{complaint}");
}
