//! What a client asked for.
use core::mem::MaybeUninit;
use httparse::Status;

/// A request line and headers that are longer than this are refused.
pub const LONGEST_REQUEST: usize = 4096;
const MOST_HEADERS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Page {
    Greeting,
    Tasks,
    NotFound,
    /// With its status line. The input is no longer understood, so the connection ends.
    Refusal(&'static str),
}

/// One request, reduced to what its answer depends on.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub(crate) page: Page,
    pub(crate) wants_body: bool,
    pub(crate) is_version_1_0: bool,
    keeps_alive: bool,
    length: usize,
}

impl Request {
    /// The request at the start of `input`, or `None` if more must be read first.
    ///
    /// Input that is malformed or too long is a request too, whose answer is a 4xx.
    #[inline]
    pub fn parse(input: &[u8]) -> Option<Self> {
        if input.is_empty() {
            return None;
        }
        let input = &input[..input.len().min(LONGEST_REQUEST)];
        let mut headers = [const { MaybeUninit::uninit() }; MOST_HEADERS];
        let mut parsed = httparse::Request::new(&mut []);
        let outcome = match parsed.parse_with_uninit_headers(input, &mut headers) {
            Ok(Status::Complete(length)) => Self::understand(&parsed, length),
            Ok(Status::Partial) if input.len() < LONGEST_REQUEST => return None,
            Ok(Status::Partial) if parsed.path.is_none() => Err("414 URI Too Long"),
            Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
                Err("431 Request Header Fields Too Large")
            }
            Err(_) => Err("400 Bad Request"),
        };
        Some(outcome.unwrap_or_else(|status| Self {
            page: Page::Refusal(status),
            wants_body: parsed.method != Some("HEAD"),
            is_version_1_0: false,
            keeps_alive: false,
            length: input.len(),
        }))
    }

    fn understand(parsed: &httparse::Request, length: usize) -> Result<Self, &'static str> {
        let wants_body = match parsed.method {
            Some("GET") => true,
            Some("HEAD") => false,
            _ => return Err("405 Method Not Allowed"),
        };
        let (mut close, mut keep) = (false, false);
        for header in parsed.headers.iter() {
            let is = |name: &str| header.name.eq_ignore_ascii_case(name);
            if is("connection") {
                for option in header.value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii) {
                    close |= option.eq_ignore_ascii_case(b"close");
                    keep |= option.eq_ignore_ascii_case(b"keep-alive");
                }
            } else if is("transfer-encoding") || is("content-length") && header.value != b"0" {
                // No page takes a body, and one must never be mistaken for the next request.
                return Err("400 Bad Request");
            }
        }
        let target = parsed.path.unwrap_or_default().as_bytes();
        let page = match target.split(|&byte| byte == b'?').next() {
            Some(b"/") => Page::Greeting,
            Some(b"/tasks") => Page::Tasks,
            _ => Page::NotFound,
        };
        let is_version_1_0 = parsed.version == Some(0);
        // HTTP/1.0 has no chunks, so a page of unknown length ends with the connection.
        let keeps_alive = !close && (!is_version_1_0 || keep && page != Page::Tasks);
        Ok(Self { page, wants_body, is_version_1_0, keeps_alive, length })
    }

    /// How many bytes of the input it took.
    pub fn length(&self) -> usize {
        self.length
    }

    /// Whether the connection goes on after the answer.
    pub fn keeps_alive(&self) -> bool {
        self.keeps_alive
    }

    pub(crate) fn is_refused(&self) -> bool {
        matches!(self.page, Page::Refusal(_))
    }
}
