//! The examples and the soak, run as a user would, against std's sockets and curl.

use cokern_http_handler::GREETING;
use rustix::process::{Pid, Signal, kill_process};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";

struct Server {
    process: Child,
    output: BufReader<ChildStdout>,
    address: String,
}

impl Server {
    fn start(program: &str, argument: &str) -> io::Result<Self> {
        let mut command = Command::new(program);
        let mut process = command.args(["127.0.0.1:0", argument]).stdout(Stdio::piped()).spawn()?;
        let (mut output, mut line) =
            (BufReader::new(process.stdout.take().unwrap()), String::new());
        output.read_line(&mut line)?;
        let address = line[line.find("127.").unwrap()..].trim_end_matches(['/', '\n']).to_owned();
        Ok(Self { process, output, address })
    }

    fn http(idle_seconds: &str) -> io::Result<Self> {
        Self::start(env!("CARGO_BIN_EXE_net-http"), idle_seconds)
    }

    fn connect(&self) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(&self.address)?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        Ok(stream)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn output_of(command: &mut Command) -> io::Result<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{command:?} failed:\n{text}");
    Ok(text)
}

fn expect_greeting(mut stream: &TcpStream) -> io::Result<()> {
    stream.write_all(REQUEST)?;
    let (mut answer, mut byte) = (Vec::new(), [0]);
    while !answer.ends_with(GREETING.as_bytes()) {
        stream.read_exact(&mut byte)?;
        answer.push(byte[0]);
    }
    assert!(answer.starts_with(b"HTTP/1.1 200"));
    Ok(())
}

#[test]
fn curl_fetches_three_pages_over_one_connection() -> io::Result<()> {
    let server = Server::http("600")?;
    let mut curl = Command::new("curl");
    curl.args(["--disable", "--silent", "--show-error", "--noproxy", "*", "--max-time", "60"]);
    curl.args(["--write-out", "[%{http_code} %{num_connects}]"]);
    curl.args(["", "tasks", "nothing"].map(|path| format!("http://{}/{path}", server.address)));
    let text = output_of(&mut curl)?;
    assert!(text.starts_with(&format!("{GREETING}[200 1]")), "{text}");
    assert!(
        text.contains("accept") && text.contains("[200 0]") && text.ends_with("[404 0]"),
        "{text}"
    );
    Ok(())
}

#[test]
fn bad_requests_get_a_4xx_and_harm_no_other_connection() -> io::Result<()> {
    let server = Server::http("600")?;
    let bystander = server.connect()?;
    let long = "x".repeat(100_000);
    for (request, status) in [
        ("\0\x01 nonsense\r\n\r\n".to_owned(), "400"),
        ("GET / HTTP/1.1\r\nno colon\r\n\r\n".to_owned(), "400"),
        ("POST / HTTP/1.1\r\nContent-Length: 1\r\n\r\n!".to_owned(), "405"),
        (format!("GET /{long} HTTP/1.1\r\n\r\n"), "414"),
        (format!("GET / HTTP/1.1\r\nCookie: {long}\r\n\r\n"), "431"),
        (format!("GET / HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(200)), "431"),
    ] {
        let mut stream = server.connect()?;
        stream.write_all(request.as_bytes())?;
        stream.shutdown(Shutdown::Write)?;
        let answer = io::read_to_string(stream)?;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{status}: {answer}");
        expect_greeting(&bystander)?;
    }
    Ok(())
}

#[test]
fn idle_and_stalled_clients_are_hung_up_on() -> io::Result<()> {
    let server = Server::http("0.2")?;
    let (idle, mut stalled) = (server.connect()?, server.connect()?);
    // If this machine is slow, the server may have hung up first.
    let _ = stalled.write_all(&REQUEST[..9]);
    assert_eq!(io::read_to_string(idle)?, "");
    let end = stalled.read(&mut [0]).map_err(|error| error.kind());
    assert!(matches!(end, Ok(0) | Err(io::ErrorKind::ConnectionReset)), "{end:?}");
    Ok(())
}

#[test]
fn ctrl_c_closes_idle_connections_and_ends_the_server_cleanly() -> io::Result<()> {
    let mut server = Server::http("600")?;
    let idle = server.connect()?;
    expect_greeting(&idle)?;
    kill_process(Pid::from_child(&server.process), Signal::INT)?;
    assert_eq!(io::read_to_string(idle)?, "");
    assert_eq!(io::read_to_string(&mut server.output)?, "stopped\n");
    assert!(server.process.wait()?.success());
    Ok(())
}

#[test]
fn the_proxy_passes_on_a_half_close_from_either_side() -> io::Result<()> {
    let upstream = TcpListener::bind("127.0.0.1:0")?;
    let proxy =
        Server::start(env!("CARGO_BIN_EXE_net-proxy"), &upstream.local_addr()?.to_string())?;
    let question = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(1 << 20));
    for first in 0..2 {
        let ends = [proxy.connect()?, upstream.accept()?.0];
        let (mut asker, mut answerer) = (&ends[first], &ends[1 - first]);
        std::thread::scope(|threads| {
            threads.spawn(|| {
                asker.write_all(question.as_bytes()).unwrap();
                asker.shutdown(Shutdown::Write).unwrap();
            });
            assert!(io::read_to_string(answerer).unwrap() == question);
        });
        answerer.write_all(b"after the end")?;
        answerer.shutdown(Shutdown::Write)?;
        assert_eq!(io::read_to_string(asker)?, "after the end");
    }
    Ok(())
}

#[test]
fn the_echo_server_serves_a_client_while_another_is_silent() -> io::Result<()> {
    let address = "127.0.0.1:7000".to_owned();
    drop(TcpListener::bind(&address).expect("the example's port must be free"));
    let mut process =
        Command::new(env!("CARGO_BIN_EXE_net-echo")).stdout(Stdio::piped()).spawn()?;
    let output = BufReader::new(process.stdout.take().unwrap());
    let mut server = Server { process, output, address };
    let _silent = loop {
        std::thread::sleep(Duration::from_millis(20));
        assert_eq!(server.process.try_wait()?, None);
        if let Ok(stream) = server.connect() {
            break stream;
        }
    };
    let mut stream = server.connect()?;
    stream.write_all(b"hello")?;
    stream.shutdown(Shutdown::Write)?;
    assert_eq!(io::read_to_string(stream)?, "hello");
    Ok(())
}

#[test]
fn ctrl_c_lets_an_answer_that_has_begun_finish() -> io::Result<()> {
    let mut server = Server::http("600")?;
    let (mut stream, bystander) = (server.connect()?, server.connect()?);
    // The server takes these in one read. Its answers, which list every task, fill the buffers.
    let _crowd = (0..500).map(|_| server.connect()).collect::<io::Result<Vec<_>>>()?;
    expect_greeting(&server.connect()?)?;
    stream.write_all(&b"GET /tasks HTTP/1.1\r\n\r\n".repeat(170))?;
    stream.peek(&mut [0])?;
    kill_process(Pid::from_child(&server.process), Signal::INT)?;
    assert_eq!(io::read_to_string(bystander)?, "");
    let answers = io::read_to_string(stream)?;
    assert!(answers.matches("HTTP/1.1 200").count() == 170 && answers.ends_with("0\r\n\r\n"));
    assert!(server.process.wait()?.success());
    Ok(())
}

#[test]
fn a_client_that_reads_slowly_is_hung_up_on() -> io::Result<()> {
    let server = Server::http("2")?;
    let mut stream = server.connect()?;
    rustix::net::sockopt::set_socket_recv_buffer_size(&stream, 64 * 1024)?;
    // Each answer lists every task, so these come to about 20 MB.
    let _crowd = (0..2000).map(|_| server.connect()).collect::<io::Result<Vec<_>>>()?;
    stream.write_all(&b"GET /tasks HTTP/1.1\r\n\r\n".repeat(170))?;
    // Fast enough that no single write waits for long. More clients keep the answers large.
    let (mut answers, mut piece, mut crowd) = (Vec::new(), vec![0; 128 * 1024], Vec::new());
    while let Ok(count @ 1..) = stream.read(&mut piece) {
        answers.extend_from_slice(&piece[..count]);
        crowd.extend((0..50).filter_map(|_| server.connect().ok()));
        crowd.drain(..crowd.len().saturating_sub(2000));
        std::thread::sleep(Duration::from_millis(40));
    }
    let answered = String::from_utf8_lossy(&answers).matches("HTTP/1.1 200").count();
    assert!(answered < 170, "all were answered, long after the limit");
    Ok(())
}

#[test]
fn the_server_blocks_no_signal_that_its_children_would_inherit() -> io::Result<()> {
    let server = Server::http("600")?;
    expect_greeting(&server.connect()?)?;
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.id()))?;
    assert!(status.contains("SigBlk:\t0000000000000000"), "{status}");
    Ok(())
}

#[test]
fn the_dns_client_gets_every_answer_both_ways() -> io::Result<()> {
    let text = output_of(&mut Command::new(env!("CARGO_BIN_EXE_net-dns")))?;
    assert!(text.contains("1000 queries one by one") && text.contains("1000 queries as tasks"));
    Ok(())
}

#[test]
fn a_short_soak_leaves_the_server_as_it_began() -> io::Result<()> {
    let text = output_of(Command::new(env!("CARGO_BIN_EXE_net-soak")).arg("3"))?;
    assert!(text.contains("10000 connections held"), "{text}");
    Ok(())
}
