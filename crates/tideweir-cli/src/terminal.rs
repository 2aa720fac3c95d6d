//! What commands share in talking to a person.

use std::fmt::{self, Write};
use std::io;
use std::process::ExitCode;
use std::str::FromStr;

use anstyle::{AnsiColor, Style};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use tideweir_idl::drives_terminal;

use crate::console;

/// Prints a command's error, and returns the status to exit with.
pub fn report(error: anyhow::Error) -> ExitCode {
    // As in `tideweir describe ... | head`: the reader has seen enough, and needs no message.
    let is_cut_off = error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
    if !is_cut_off {
        let style = AnsiColor::Red.on_default().bold();
        console::eprint_last(format_args!("{style}error{style:#}: {}", printable_lines(&error)));
    }
    ExitCode::from(if error.is::<Misuse>() { 2 } else { 1 })
}

/// An error in what the user asked for, as opposed to a failure to do it. The command exits with status 2.
pub fn misuse(problem: impl fmt::Display) -> anyhow::Error {
    Misuse(problem.to_string()).into()
}

#[derive(Debug)]
struct Misuse(String);

impl fmt::Display for Misuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Misuse {}

/// Parses a flag's value, with its choices known to `--help` and to completions.
pub fn one_of<T>(names: impl IntoIterator<Item = impl Into<PossibleValue>>) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: Into<Box<dyn std::error::Error + Send + Sync>>> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

/// Outside text on one line, with escapes for whatever a terminal would act on.
pub fn printable(text: impl fmt::Display) -> String {
    let mut safe = String::new();
    for c in text.to_string().chars() {
        if drives_terminal(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}

/// An error and its causes, made [`printable`] line by line.
pub fn printable_lines(error: &anyhow::Error) -> String {
    format!("{error:#}").lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// Whether standard output takes colours, given where it leads and `NO_COLOR`.
pub fn stdout_has_color() -> bool {
    anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
}

/// Adds colours to valid JSON.
pub fn color_json(json: &str) -> String {
    let is_punctuation = |c: char| "{}[],: \n".contains(c);
    let (mut colored, mut rest) = (String::new(), json);
    while let Some(start) = rest.find(|c| !is_punctuation(c)) {
        colored.push_str(&rest[..start]);
        rest = &rest[start..];
        let is_string = rest.starts_with('"');
        let end = if is_string { end_of_string(rest.as_bytes()) } else { rest.find(is_punctuation) };
        let (token, after) = rest.split_at(end.unwrap_or(rest.len()));
        let style: Style = match is_string {
            true if after.starts_with(':') => AnsiColor::Blue.on_default().bold(),
            true => AnsiColor::Green.on_default(),
            false => AnsiColor::Yellow.on_default(),
        };
        let _ = write!(colored, "{style}{token}{style:#}");
        rest = after;
    }
    colored + rest
}

/// The length, with its quotes, of the JSON string that `json` starts with.
pub fn end_of_string(json: &[u8]) -> Option<usize> {
    let mut position = 1;
    loop {
        match json.get(position)? {
            b'"' => return Some(position + 1),
            b'\\' => position += 2,
            _ => position += 1,
        }
    }
}
