//! Debian's client libraries, unmodified, against real servers. In each test the clients can only
//! finish if they all wait at the same time.

use cokern_c_tests::{Http, Linking, Postgres, Program, Redis};

#[test]
fn a_thousand_hiredis_clients_share_a_thread() {
    let redis = Redis::start();
    let clients = Program::build(&["capi/tests/c/hiredis.c"], Linking::Shared, &["hiredis"]);
    clients.run(&[&redis.port.to_string(), "1000", "10"]);
}

#[test]
fn fifty_libpq_connections_sleep_at_once() {
    let postgres = Postgres::start();
    let clients = Program::build(&["capi/tests/c/libpq.c"], Linking::Shared, &["libpq"]);
    print!("seconds for 50 of pg_sleep(1): {}", clients.run(&[&postgres.connection, "50"]));
}

#[test]
fn libcurl_transfers_run_at_once() {
    let server = Http::start(20);
    let clients = Program::build(&["capi/tests/c/curl.c"], Linking::Shared, &["libcurl"]);
    let lengths = clients.run(&[&server.port.to_string(), "20"]);
    assert_eq!(lengths, format!("{}\n", "/00".len() * Http::REPEATS).repeat(20));
}
