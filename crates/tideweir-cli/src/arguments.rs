//! A method's arguments as JSON: one object, or a stream of them.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::de::IgnoredAny;

use crate::file;
use crate::terminal::{end_of_string, misuse};

/// The most JSON for one call, in bytes: room for the largest message, 100 MiB, in base64.
const MAX_SIZE: usize = 256 << 20;
const BOM: &[u8] = b"\xef\xbb\xbf";

/// The JSON that a command-line argument stands for: itself, or with `@` in front a file's.
pub fn inline_or_file(argument: &str) -> anyhow::Result<Vec<u8>> {
    argument.strip_prefix('@').map_or_else(|| Ok(argument.into()), |path| file::read(path.as_ref(), MAX_SIZE >> 20))
}

/// The error for an argument whose JSON is wrong. It may be a file's name that lacks its `@`.
pub fn mistaken(argument: &str, mistake: impl Display) -> anyhow::Error {
    match Path::new(argument).is_file() {
        true => misuse(format!("{mistake}; to read the file, write @{argument}")),
        false => misuse(mistake),
    }
}

/// Splits JSON Lines into records, passing over blank lines.
///
/// If the first record goes on past its line, as indented JSON does, then any may. Otherwise none does, so that a
/// line that was cut short spoils no other.
pub struct Records<R> {
    reader: BufReader<R>,
    record: Vec<u8>,
    line: u64,
    spans_lines: Option<bool>,
}

impl<R: Read> Records<R> {
    pub fn new(reader: R) -> Self {
        Self { reader: BufReader::with_capacity(64 << 10, reader), record: Vec::new(), line: 0, spans_lines: None }
    }

    /// The next record, and the number of the line on which it starts.
    pub fn next(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        self.record.clear();
        while self.record.trim_ascii().is_empty() {
            self.record.clear();
            if self.read_line()? == 0 {
                return Ok(None);
            }
            if self.record.starts_with(BOM) {
                self.record.drain(..BOM.len());
            }
        }
        let first_line = self.line;
        if self.spans_lines.is_none() {
            self.spans_lines = spans_lines(&self.record)?;
        }
        if self.spans_lines == Some(true) {
            let mut open = unclosed(&self.record);
            while open > 0 {
                let start = self.record.len();
                if self.read_line()? == 0 {
                    break;
                }
                open += unclosed(&self.record[start..]);
            }
        }
        Ok(Some((first_line, self.record.trim_ascii_end())))
    }

    /// Whether [`next`](Self::next) can return without waiting for more input.
    pub fn is_ready(&self) -> bool {
        self.spans_lines == Some(false) && self.reader.buffer().trim_ascii_start().contains(&b'\n')
    }

    fn read_line(&mut self) -> io::Result<usize> {
        self.line += 1;
        let room = MAX_SIZE + 1 - self.record.len();
        let read = self.reader.by_ref().take(room as u64).read_until(b'\n', &mut self.record)?;
        if self.record.len() > MAX_SIZE {
            return Err(io::Error::other(format!("the JSON of one call is larger than {} MiB", MAX_SIZE >> 20)));
        }
        Ok(read)
    }
}

/// Judges the input by an early line, unless that is no start of a record, such as a comment.
fn spans_lines(line: &[u8]) -> io::Result<Option<bool>> {
    match line.trim_ascii_start() {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err(io::Error::other("it is UTF-16; save it as UTF-8")),
        _ if line.windows(3).any(|bytes| bytes == b"}\r{") => {
            Err(io::Error::other("its lines end in CR alone; save it with LF or CRLF"))
        }
        [b'{' | b'[', ..] => Ok(Some(serde_json::from_slice::<IgnoredAny>(line).is_err_and(|error| error.is_eof()))),
        _ => Ok(None),
    }
}

/// How many more brackets a line opens than it closes.
fn unclosed(mut line: &[u8]) -> isize {
    let mut open = 0;
    while let [first, ..] = line {
        open += isize::from(matches!(first, b'{' | b'[')) - isize::from(matches!(first, b'}' | b']'));
        line = &line[if *first == b'"' { end_of_string(line).unwrap_or(line.len()) } else { 1 }..];
    }
    open
}
