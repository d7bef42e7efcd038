//! The answers.
use crate::request::{Page, Request};
use core::fmt::{self, Write};

/// The body of `/`.
pub const GREETING: &str = "Hello from cokern. See /tasks\n";

/// Spelled out, so that the common answer needs no formatting.
const GREETING_HEAD: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 30\r\n";
const _: () = assert!(GREETING.len() == 30);

impl Request {
    /// Writes the whole answer: status, headers and body.
    #[inline]
    pub fn answer(&self, out: &mut impl Write) -> fmt::Result {
        match self.page {
            Page::Greeting => {
                out.write_str(GREETING_HEAD)?;
                self.finish(out, |out| out.write_str(GREETING))
            }
            Page::Tasks => self.answer_with_tasks(out),
            Page::NotFound => self.answer_with_status(out, "404 Not Found"),
            Page::Refusal(status) => self.answer_with_status(out, status),
        }
    }

    #[cold]
    fn answer_with_status(&self, out: &mut impl Write, status: &str) -> fmt::Result {
        let length = status.len() + 1;
        write!(out, "HTTP/1.1 {status}\r\nAllow: GET, HEAD\r\n")?;
        write!(out, "Content-Type: text/plain\r\nContent-Length: {length}\r\n")?;
        self.finish(out, |out| writeln!(out, "{status}"))
    }

    #[cold]
    #[inline(never)]
    fn answer_with_tasks(&self, out: &mut impl Write) -> fmt::Result {
        out.write_str("HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\nCache-Control: no-store\r\n")?;
        if self.is_version_1_0 {
            return self.finish(out, task_page);
        }
        out.write_str("Transfer-Encoding: chunked\r\n")?;
        self.finish(out, |out| {
            let mut chunks = Chunks { out, pending: heapless::String::new() };
            task_page(&mut chunks)?;
            chunks.flush()?;
            chunks.out.write_str("0\r\n\r\n")
        })
    }

    /// Ends the headers, and adds the body if it is wanted.
    #[inline]
    fn finish<W: Write>(
        &self,
        out: &mut W,
        body: impl FnOnce(&mut W) -> fmt::Result,
    ) -> fmt::Result {
        match (self.keeps_alive(), self.is_version_1_0) {
            (true, false) => out.write_str("\r\n")?,
            (true, true) => out.write_str("Connection: keep-alive\r\n\r\n")?,
            (false, _) => out.write_str("Connection: close\r\n\r\n")?,
        }
        if self.wants_body { body(out) } else { Ok(()) }
    }
}

fn task_page(out: &mut impl Write) -> fmt::Result {
    out.write_str(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<title>cokern tasks</title>\n\
         <style>body{font-family:sans-serif}td,th{padding:0 1em;text-align:left}</style>\n\
         <h1>Tasks</h1>\n<table>\n<tr><th>id<th>name<th>state<th>age\n",
    )?;
    for task in cokern::tasks() {
        write!(out, "<tr><td>{}<td>", task.id)?;
        escape(out, task.name)?;
        writeln!(out, "<td>{}<td>{:.1?}", task.state, task.age())?;
    }
    out.write_str("</table>\n")
}

fn escape(out: &mut impl Write, text: &str) -> fmt::Result {
    text.chars().try_for_each(|character| match character {
        '<' | '>' | '&' | '"' | '\'' => write!(out, "&#{};", u32::from(character)),
        _ => out.write_char(character),
    })
}

/// The chunked coding, for a body whose length is not known until it is written.
struct Chunks<'a, W> {
    out: &'a mut W,
    pending: heapless::String<512>,
}

impl<W: Write> Chunks<'_, W> {
    fn flush(&mut self) -> fmt::Result {
        write!(self.out, "{:x}\r\n{}\r\n", self.pending.len(), self.pending)?;
        self.pending.clear();
        Ok(())
    }
}

impl<W: Write> Write for Chunks<'_, W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            // A chunk is sent only to make room, so none is empty, which would end the body.
            while self.pending.push(character).is_err() {
                self.flush()?;
            }
        }
        Ok(())
    }
}
