use std::fmt;
use std::io::{self, IsTerminal, Write};

use super::Answer;
use super::outlet::Outlet;
use crate::terminal::{color_json, printable, stdout_has_color};

/// Prints replies as JSON.
pub struct Output {
    stdout: Outlet,
    stderr: Outlet,
    indented: bool,
    colored: bool,
    show_headers: bool,
}

pub enum Verdict {
    Returned,
    Threw,
    /// There is no reply, or none that fits the IDL, so nothing was printed.
    Failed(String),
}

impl Output {
    /// Prints each value on one line.
    pub fn lines(show_headers: bool) -> io::Result<Self> {
        let (stdout, stderr) = (Outlet::new(io::stdout())?, Outlet::new(io::stderr())?);
        Ok(Self { stdout, stderr, indented: false, colored: stdout_has_color(), show_headers })
    }

    /// Indents the value if a person is reading.
    pub fn single(show_headers: bool) -> io::Result<Self> {
        Ok(Self { indented: io::stdout().is_terminal(), ..Self::lines(show_headers)? })
    }

    pub fn answer(&mut self, answer: Answer) -> io::Result<Verdict> {
        let Some((method, reply)) = answer else { return self.print("null").map(|()| Verdict::Returned) };
        for (name, value) in reply.headers.iter().filter(|_| self.show_headers) {
            let [name, value] = [name, value].map(|bytes| printable(String::from_utf8_lossy(bytes)));
            writeln!(self.stderr.buffer, "{name}: {value}")?;
        }
        let outcome = match method.decode_reply(reply.protocol, &reply.body) {
            Ok(outcome) => outcome,
            Err(error) => return Ok(Verdict::Failed(format!("cannot read the reply: {error}"))),
        };
        match (outcome.json(), outcome.exception()) {
            (None, _) => self.print("null")?,
            (Some(json), None) => self.print(json)?,
            (Some(json), Some(name)) if self.indented => {
                let value = format!("{json:#}").replace('\n', "\n  ");
                self.print(format_args!("{{\n  \"exception\": \"{name}\",\n  \"value\": {value}\n}}"))?;
            }
            (Some(json), Some(name)) => self.print(format_args!(r#"{{"exception":"{name}","value":{json}}}"#))?,
        }
        Ok(if outcome.exception().is_some() { Verdict::Threw } else { Verdict::Returned })
    }

    /// Stands in for the reply to a line of a batch, so that input and output stay in step.
    pub fn error(&mut self, line: u64, problem: &str) -> io::Result<()> {
        let problem = printable(problem);
        writeln!(self.stderr.buffer, "error: line {line}: {problem}")?;
        self.print(serde_json::json!({ "error": problem }))
    }

    pub fn is_flushed(&self) -> bool {
        self.stdout.is_flushed() && self.stderr.is_flushed()
    }

    /// Whether so much waits to be written that no new call should start.
    pub fn is_backed_up(&self) -> bool {
        self.stdout.is_backed_up() || self.stderr.is_backed_up()
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        // Both may lead to one pipe, where two writes at once would mix their lines.
        self.stdout.finish_write().await?;
        self.stderr.flush().await?;
        self.stdout.flush().await
    }

    fn print(&mut self, json: impl fmt::Display) -> io::Result<()> {
        if !self.indented && !self.colored {
            return writeln!(self.stdout.buffer, "{json}");
        }
        let text = if self.indented { format!("{json:#}") } else { json.to_string() };
        writeln!(self.stdout.buffer, "{}", if self.colored { color_json(&text) } else { text })
    }
}
