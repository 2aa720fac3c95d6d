use super::Span;
use crate::Diagnostics;
use crate::diagnostics::{Problem, Source};

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind<'a>,
    pub span: Span,
    /// The last doc comment between the previous token and this one.
    pub doc: Option<&'a [u8]>,
    pub starts_line: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind<'a> {
    /// An identifier or a keyword: most keywords are also legal as field names.
    Word(&'a str),
    Int(i64),
    Double(f64),
    /// What is between the quotes of a string, with its escapes still in place.
    Text(&'a [u8]),
    Punct(u8),
    /// A mistake that has been reported.
    Invalid,
    End,
}

pub(super) struct Lexer<'a, 'd> {
    source: &'a Source,
    diagnostics: &'d mut Diagnostics,
    position: usize,
    pub first_doc: Option<&'a [u8]>,
}

impl<'a, 'd> Lexer<'a, 'd> {
    pub fn new(source: &'a Source, diagnostics: &'d mut Diagnostics) -> Self {
        Self { source, diagnostics, position: 0, first_doc: None }
    }

    pub fn report(&mut self, problem: Problem) {
        self.diagnostics.add(self.source, problem);
    }

    pub fn next(&mut self) -> Token<'a> {
        let (mut doc, mut starts_line) = (None, self.position == 0);
        loop {
            let start = self.position;
            let kind = match self.rest() {
                [] => Ok(Kind::End),
                [byte, ..] if byte.is_ascii_whitespace() => {
                    starts_line |= *byte == b'\n';
                    self.position += 1;
                    continue;
                }
                [b'#', ..] | [b'/', b'/', ..] => {
                    self.take_while(|byte| byte != b'\n');
                    continue;
                }
                [b'/', b'*', ..] => match self.block_comment() {
                    Ok(comment) => {
                        doc = comment.or(doc);
                        self.first_doc = self.first_doc.or(doc);
                        continue;
                    }
                    Err(problem) => Err(problem),
                },
                [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => Ok(self.word()),
                [b'0'..=b'9', ..] | [b'+' | b'-' | b'.', b'0'..=b'9', ..] | [b'+' | b'-', b'.', ..] => self.number(),
                [quote @ (b'"' | b'\''), ..] => self.text(*quote),
                [byte, ..] if b"{}()[]<>,;:=*&".contains(byte) => {
                    self.position += 1;
                    Ok(Kind::Punct(*byte))
                }
                _ => Err(self.stray()),
            };
            let kind = kind.unwrap_or_else(|problem| {
                self.report(problem);
                Kind::Invalid
            });
            return Token { kind, span: self.since(start), doc, starts_line };
        }
    }

    /// Skips a comment, and returns it if it is a doc comment.
    fn block_comment(&mut self) -> Result<Option<&'a [u8]>, Problem> {
        let (start, rest) = (self.position, self.rest());
        let Some(length) = rest[2..].windows(2).position(|pair| pair == b"*/") else {
            self.position += rest.len();
            return Err(Problem::error(Span { start, end: start + 2 }, "this comment never ends").help("add `*/`"));
        };
        self.position += length + 4;
        Ok((length > 1 && rest[2] == b'*').then(|| &rest[..length + 4]))
    }

    fn word(&mut self) -> Kind<'a> {
        let start = self.position;
        self.take_while(in_word);
        while matches!(self.rest(), [b'.', next, ..] if in_word(*next)) {
            self.position += 1;
            self.take_while(in_word);
        }
        Kind::Word(self.ascii_since(start))
    }

    fn number(&mut self) -> Result<Kind<'a>, Problem> {
        let start = self.position;
        self.position += 1;
        self.take_while(|byte| in_word(byte) || byte == b'.');
        let so_far = self.ascii_since(start);
        if so_far.ends_with(['e', 'E']) && !so_far.contains('x') && matches!(self.rest(), [b'+' | b'-', ..]) {
            self.position += 1;
            self.take_while(in_word);
        }
        let (text, span) = (self.ascii_since(start), self.since(start));
        let unsigned = text.trim_start_matches(['+', '-']);
        let (radix, digits) = match unsigned.split_at_checked(2) {
            Some(("0x", digits)) => (16, digits),
            Some(("0b", digits)) => (2, digits),
            _ => (10, unsigned),
        };
        if !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix)) {
            let sign = if text.starts_with('-') { -1 } else { 1 };
            let value = i128::from_str_radix(digits, radix).ok().and_then(|value| (sign * value).try_into().ok());
            return value.map(Kind::Int).ok_or_else(|| Problem::error(span, format!("`{text}` does not fit an i64")));
        }
        match text.parse() {
            Ok(value) if !text.ends_with('.') => Ok(Kind::Double(value)),
            _ => Err(Problem::error(span, format!("`{text}` is not a number"))
                .help("numbers look like `12`, `-0x1f`, `1.0` and `2e-3`")),
        }
    }

    fn text(&mut self, quote: u8) -> Result<Kind<'a>, Problem> {
        let start = self.position;
        self.position += 1;
        loop {
            self.take_while(|byte| byte != quote && byte != b'\\' && byte != b'\n');
            match self.rest() {
                [b'\\', b'r' | b'n' | b't' | b'"' | b'\'' | b'\\', ..] => self.position += 2,
                [b'\\', ..] => {
                    self.position += 1;
                    let help = r#"the escapes are \r, \n, \t, \", \' and \\"#;
                    self.report(Problem::error(self.since(self.position - 1), "unknown escape").help(help));
                }
                [] | [b'\n', ..] => {
                    return Err(Problem::error(self.since(start), "this string does not end on its line"));
                }
                _ => {
                    self.position += 1;
                    return Ok(Kind::Text(&self.source.bytes[start + 1..self.position - 1]));
                }
            }
        }
    }

    fn stray(&mut self) -> Problem {
        let (start, rest) = (self.position, self.rest());
        self.position += 1;
        self.take_while(|byte| !byte.is_ascii() || byte == rest[0]);
        let span = self.since(start);
        match String::from_utf8_lossy(&rest[..rest.len().min(4)]).chars().next().unwrap_or_default() {
            '\u{fffd}' => Problem::error(span, "this is not UTF-8 text"),
            '\0' => Problem::error(span, "unexpected NUL byte").help("if the file is UTF-16, save it as UTF-8"),
            c @ ('\u{2018}'..='\u{201f}') => {
                Problem::error(span, format!("unexpected `{c}`")).help("strings take straight quotes")
            }
            c if c.is_ascii_graphic() => Problem::error(span, format!("unexpected `{c}`")),
            c => Problem::error(span, format!("unexpected character U+{:04X}", u32::from(c)))
                .help("only comments and strings may hold more than printable ASCII"),
        }
    }

    fn rest(&self) -> &'a [u8] {
        &self.source.bytes[self.position..]
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) {
        // Build scripts run unoptimised, where an iterator takes several times as long.
        let bytes: &[u8] = &self.source.bytes;
        while self.position < bytes.len() && wanted(bytes[self.position]) {
            self.position += 1;
        }
    }

    fn since(&self, start: usize) -> Span {
        Span { start, end: self.position }
    }

    fn ascii_since(&self, start: usize) -> &'a str {
        str::from_utf8(&self.source.bytes[start..self.position]).unwrap_or_default()
    }
}

/// The bytes that a [`Kind::Text`] stands for.
pub(super) fn unescape(text: &[u8]) -> Vec<u8> {
    let mut bytes = text.iter().copied();
    std::iter::from_fn(|| match bytes.next()? {
        b'\\' => bytes.next().map(|escaped| match escaped {
            b'r' => b'\r',
            b'n' => b'\n',
            b't' => b'\t',
            other => other,
        }),
        other => Some(other),
    })
    .collect()
}

fn in_word(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_')
}
