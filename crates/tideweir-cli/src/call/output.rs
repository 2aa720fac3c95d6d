use std::fmt;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use super::Answer;
use crate::terminal::{color_json, printable, stdout_has_color};

/// Prints replies as JSON.
pub struct Output {
    stdout: BufWriter<StdoutLock<'static>>,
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
    pub fn lines(show_headers: bool) -> Self {
        let stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        Self { stdout, indented: false, colored: stdout_has_color(), show_headers }
    }

    /// Indents the value if a person is reading.
    pub fn single(show_headers: bool) -> Self {
        Self { indented: io::stdout().is_terminal(), ..Self::lines(show_headers) }
    }

    pub fn answer(&mut self, answer: Answer) -> io::Result<Verdict> {
        let Some((method, reply)) = answer else { return self.print("null").map(|()| Verdict::Returned) };
        for (name, value) in reply.headers.iter().filter(|_| self.show_headers) {
            let [name, value] = [name, value].map(|bytes| printable(String::from_utf8_lossy(bytes)));
            writeln!(io::stderr(), "{name}: {value}")?;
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
        writeln!(io::stderr(), "error: line {line}: {problem}")?;
        self.print(serde_json::json!({ "error": problem }))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }

    fn print(&mut self, json: impl fmt::Display) -> io::Result<()> {
        if !self.indented && !self.colored {
            return writeln!(self.stdout, "{json}");
        }
        let text = if self.indented { format!("{json:#}") } else { json.to_string() };
        writeln!(self.stdout, "{}", if self.colored { color_json(&text) } else { text })
    }
}
