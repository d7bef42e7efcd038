//! The handler against scripted clients, in virtual time.
use cokern::{Duration, Error, Instant, Result, sim, sleep};
use cokern_http_handler::{GREETING, LONGEST_REQUEST, serve};

const PATIENCE: Duration = Duration::from_secs(10);
const GET: &str = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";

cokern::stack_pool!(STACKS, count = 60, size = 32 * 1024);

/// Sends `input` in pieces, with a pause before each, and then hangs up.
fn converse(input: &str, piece: usize, pause: Duration) -> (Result<()>, Vec<String>) {
    let (mut input, mut writes) = (input.as_bytes(), Vec::new());
    let read = |(): &mut (), buffer: &mut [u8]| {
        sleep(pause)?;
        let count = piece.min(buffer.len()).min(input.len());
        buffer[..count].copy_from_slice(input.split_off(..count).unwrap());
        Ok(count)
    };
    let write_all = |(): &mut (), bytes: &[u8]| {
        writes.push(String::from_utf8_lossy(bytes).into_owned());
        Ok(())
    };
    (serve(&mut (), read, write_all, PATIENCE), writes)
}

fn answer(input: &str) -> String {
    let (result, writes) = sim::run(|| converse(input, usize::MAX, Duration::ZERO));
    assert_eq!(result, Ok(()));
    writes.concat()
}

#[test]
fn pipelined_requests_are_answered_in_one_write() {
    let (_, writes) = sim::run(|| converse(&GET.repeat(3), usize::MAX, Duration::ZERO));
    assert_eq!(writes, [answer(GET).repeat(3)]);
    assert!(writes[0].starts_with("HTTP/1.1 200 OK\r\n") && writes[0].ends_with(GREETING));
}

#[test]
fn the_answers_do_not_depend_on_how_the_input_is_cut() {
    let expected = answer(GET).repeat(200);
    for piece in (1..60).chain([LONGEST_REQUEST]) {
        let (_, writes) = sim::run(|| converse(&GET.repeat(200), piece, Duration::ZERO));
        assert_eq!(writes.concat(), expected, "in pieces of {piece}");
    }
}

#[test]
fn each_request_gets_its_status_and_keeps_or_ends_the_connection() {
    let long = "a".repeat(LONGEST_REQUEST);
    let cases = [
        ("GET /?a=b HTTP/1.1\n\n", "200", true),
        ("GET / HTTP/1.1\r\nContent-Length: 0\r\n\r\n", "200", true),
        ("GET / HTTP/1.1\r\nCONNECTION: upgrade, Close\r\n\r\n", "200", false),
        ("GET / HTTP/1.0\r\n\r\n", "200", false),
        ("GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", "200", true),
        ("GET /tasks HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", "200", false),
        ("GET /nothing HTTP/1.1\r\n\r\n", "404", true),
        ("POST / HTTP/1.1\r\n\r\n", "405", false),
        ("GET / HTTP/1.1\r\nContent-Length: 27\r\n\r\n", "400", false),
        ("GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", "400", false),
        ("\u{1}nonsense\r\n\r\n", "400", false),
        (&format!("GET /{long} HTTP/1.1\r\n\r\n"), "414", false),
        (&format!("GET / HTTP/1.1\r\nA: {long}\r\n\r\n"), "431", false),
        (&format!("GET / HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(65)), "431", false),
    ];
    for (request, status, goes_on) in cases {
        let answers = answer(&format!("{request}{GET}"));
        assert_eq!(&answers[9..12], status, "{request:?}");
        assert_eq!(answers.matches("HTTP/1.1 ").count(), 1 + usize::from(goes_on), "{request:?}");
        assert_eq!(answers.contains("Connection: close"), !goes_on, "{request:?}");
    }
}

#[test]
fn head_gets_the_headers_alone() {
    assert_eq!(answer(&GET.replace("GET", "HEAD")) + GREETING, answer(GET));
}

#[test]
fn a_client_that_drips_its_request_is_timed_out() {
    sim::run(|| {
        let start = Instant::now();
        let outcome = converse(GET, 1, Duration::from_secs(3));
        assert_eq!(outcome, (Err(Error::TimedOut), vec![]));
        assert_eq!(start.elapsed(), PATIENCE);
    });
}

#[test]
fn a_failed_write_ends_the_connection_with_its_error() {
    let input = GET.repeat(100);
    let read = |_: &mut u32, buffer: &mut [u8]| {
        buffer[..input.len()].copy_from_slice(input.as_bytes());
        Ok(input.len())
    };
    let write_all = |writes: &mut u32, _: &[u8]| {
        *writes += 1;
        Err("reset")
    };
    let mut writes = 0;
    assert_eq!(sim::run(|| serve(&mut writes, read, write_all, PATIENCE)), Err("reset"));
    assert_eq!(writes, 1);
}

#[test]
fn the_task_page_lists_every_task_and_keeps_names_as_text() {
    let answer = sim::run(|| {
        for _ in 0..60 {
            let builder = STACKS.try_reserve().unwrap().name("<b>é&\"");
            builder.spawn(|| sleep(PATIENCE)).unwrap().detach();
        }
        converse("GET /tasks HTTP/1.1\r\n\r\n", usize::MAX, Duration::ZERO).1.concat()
    });
    let (mut rest, mut page) = (answer.split_once("\r\n\r\n").unwrap().1, String::new());
    while rest != "0\r\n\r\n" {
        let (size, after) = rest.split_once("\r\n").unwrap();
        let (chunk, after) = after.split_at(usize::from_str_radix(size, 16).unwrap());
        page += chunk;
        rest = after.strip_prefix("\r\n").unwrap();
    }
    assert_eq!(page.matches("<td>&#60;b&#62;é&#38;&#34;<td>").count(), 60);
    assert!(page.ends_with("</table>\n") && !page.contains("<b>"));
}
