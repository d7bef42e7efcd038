//! Crates that know only `Read` and `Write`, with both ends of each connection on one thread.

use cokern::net::{TcpListener, TcpStream};
use cokern::{Duration, scope, timeout};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};
use std::io::{ErrorKind, Read, Write};
use std::sync::Arc;
use tungstenite::Message;

type Result<T = ()> = anyhow::Result<T>;

const CLIENTS: usize = 10;
const BRIEF: Duration = Duration::from_millis(10);

/// What the guide and the examples give a task on Linux.
const ADVISED_STACK: usize = 256 * 1024;

cokern::stack_pool!(STACKS, count = 8 * CLIENTS, size = ADVISED_STACK);

/// Runs each client and its server as tasks. Each client has bytes of its own to send.
fn converse(
    server: impl Fn(TcpStream) -> Result,
    client: impl Fn(TcpStream, Vec<u8>) -> Result,
) -> Result {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let client = &client;
    cokern::run(|| {
        scope(|tasks| {
            for seed in 0..CLIENTS as u64 {
                let (stream, mut bytes) =
                    (TcpStream::connect(listener.local_addr()?)?, vec![0; 300_000]);
                fastrand::Rng::with_seed(seed).fill(&mut bytes);
                tasks.spawn(&STACKS, || client(stream, bytes))?;
                tasks.spawn(&STACKS, || server(listener.accept()?.0))?;
            }
            Ok(())
        })
    })
}

struct Tls(Arc<ServerConfig>, Arc<ClientConfig>);

impl Tls {
    fn new() -> Result<Self> {
        let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let mut roots = RootCertStore::empty();
        roots.add(identity.cert.der().clone())?;
        #[allow(deprecated, reason = "the newer provider is a far longer build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let server = ServerConfig::builder_with_provider(provider.clone());
        let server = server.with_safe_default_protocol_versions()?.with_no_client_auth();
        let server = server.with_single_cert(vec![identity.cert.der().clone()], key.into())?;
        let client =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let client = client.with_root_certificates(roots).with_no_client_auth();
        Ok(Self(server.into(), client.into()))
    }

    fn accept(&self, stream: TcpStream) -> Result<StreamOwned<ServerConnection, TcpStream>> {
        Ok(StreamOwned::new(ServerConnection::new(self.0.clone())?, stream))
    }

    fn connect(&self, stream: TcpStream) -> Result<StreamOwned<ClientConnection, TcpStream>> {
        Ok(StreamOwned::new(
            ClientConnection::new(self.1.clone(), "localhost".try_into()?)?,
            stream,
        ))
    }
}

#[test]
fn rustls_carries_data_and_survives_a_timeout() -> Result {
    let tls = Tls::new()?;
    let server = |stream| {
        let (mut stream, mut bytes) = (tls.accept(stream)?, Vec::new());
        stream.read_to_end(&mut bytes)?;
        stream.write_all(&bytes)?;
        stream.conn.send_close_notify();
        Ok(stream.flush()?)
    };
    converse(server, |stream, sent| {
        let (mut stream, mut received) = (tls.connect(stream)?, Vec::new());
        stream.write_all(&sent)?;
        assert_eq!(
            timeout(BRIEF, || stream.read(&mut [0])).unwrap_err().kind(),
            ErrorKind::TimedOut
        );
        stream.conn.send_close_notify();
        stream.flush()?;
        stream.read_to_end(&mut received)?;
        assert!(received == sent);
        Ok(())
    })
}

fn echo_messages(stream: impl Read + Write + Send + Sync + 'static) -> Result {
    let mut socket = tungstenite::accept(stream)?;
    while let message @ Message::Binary(_) = socket.read()? {
        socket.send(message)?;
    }
    Ok(())
}

fn check_messages(stream: impl Read + Write + Send + Sync + 'static, bytes: Vec<u8>) -> Result {
    let (mut socket, _) = tungstenite::client("ws://localhost/", stream)?;
    for length in [0, 1, 126, 70_000, bytes.len()] {
        let silence = timeout(BRIEF, || socket.read());
        assert!(
            matches!(silence, Err(tungstenite::Error::Io(error)) if error.kind() == ErrorKind::TimedOut)
        );
        socket.send(Message::binary(bytes[..length].to_vec()))?;
        assert!(socket.read()?.into_data() == bytes[..length]);
    }
    Ok(socket.close(None)?)
}

#[test]
fn tungstenite_exchanges_messages_and_survives_timeouts() -> Result {
    converse(echo_messages, check_messages)
}

#[test]
fn tungstenite_runs_over_rustls() -> Result {
    let tls = Tls::new()?;
    converse(
        |stream| echo_messages(tls.accept(stream)?),
        |stream, bytes| check_messages(tls.connect(stream)?, bytes),
    )
}

#[test]
fn the_deepest_json_that_is_accepted_fits_the_advised_stack() -> Result {
    let text = format!("{}1{}", r#"{"a":"#.repeat(127), "}".repeat(127));
    let parse = move || serde_json::from_str::<serde_json::Value>(&text).map(|it| it.is_object());
    assert!(cokern::run(|| cokern::spawn(&STACKS, parse)?.join())??);
    Ok(())
}

#[test]
fn the_guide_and_the_examples_use_the_advised_stack() -> Result {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = ["README.md", "docs/tasks.md", "docs/networking.md"].map(|page| root.join(page));
    let examples = std::fs::read_dir(root.join("examples"))?.map(|entry| entry.unwrap().path());
    for file in examples.filter(|path| path.is_file()).chain(pages) {
        let text = std::fs::read_to_string(&file)?;
        let pools = text.lines().filter(|line| line.starts_with("cokern::stack_pool!"));
        pools.for_each(|pool| assert!(pool.contains("size = 256 * 1024"), "{file:?}: {pool}"));
    }
    Ok(())
}
