//! What the tests and benchmarks of the C library share: building C against it, and servers.

mod http;
mod program;
mod servers;

pub use http::Http;
pub use program::{Finished, Linking, Program, prefix, root};
pub use servers::{Postgres, Redis};
