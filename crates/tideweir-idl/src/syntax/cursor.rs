//! Moving through tokens, and finding a way on after a mistake.

use std::collections::HashSet;

use super::lexer::{Kind, Lexer, Token, unescape};
use super::{Name, Span, doc};
use crate::diagnostics::Problem;

pub(super) const DEFINITION_KEYWORDS: [&str; 8] =
    ["struct", "union", "exception", "enum", "typedef", "const", "service", "senum"];

/// A syntax error that has been reported.
pub(super) struct Reported;

pub(super) type Parsed<T> = Result<T, Reported>;

pub(super) struct Cursor<'a, 'd> {
    pub lexer: Lexer<'a, 'd>,
    pub token: Token<'a>,
    following: Token<'a>,
    previous: Span,
    /// How many `{`, `(` and `[` are open.
    brackets: usize,
    /// The words of the member or definition being parsed.
    words: Vec<&'a str>,
    pub skipped: HashSet<&'a str>,
}

impl<'a, 'd> Cursor<'a, 'd> {
    pub fn new(mut lexer: Lexer<'a, 'd>) -> Self {
        let (token, following) = (lexer.next(), lexer.next());
        Self { lexer, token, following, previous: token.span, brackets: 0, words: Vec::new(), skipped: HashSet::new() }
    }

    pub fn advance(&mut self) -> Span {
        match self.token.kind {
            Kind::Punct(b'{' | b'(' | b'[') => self.brackets += 1,
            Kind::Punct(b'}' | b')' | b']') => self.brackets = self.brackets.saturating_sub(1),
            Kind::Word(word) => self.words.push(word),
            _ => {}
        }
        self.previous = self.token.span;
        self.token = std::mem::replace(&mut self.following, self.lexer.next());
        self.previous
    }

    /// From `start` to the last token taken.
    pub fn since(&self, start: Span) -> Span {
        Span { start: start.start, end: self.previous.end }
    }

    pub fn doc(&self) -> Option<String> {
        self.token.doc.and_then(doc::clean)
    }

    pub fn at(&self, punct: u8) -> bool {
        self.token.kind == Kind::Punct(punct)
    }

    pub fn eat(&mut self, punct: u8) -> bool {
        self.at(punct).then(|| self.advance()).is_some()
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        (self.token.kind == Kind::Word(word)).then(|| self.advance()).is_some()
    }

    pub fn eat_separator(&mut self) -> bool {
        self.eat(b',') || self.eat(b';')
    }

    pub fn expect(&mut self, punct: u8) -> Parsed<()> {
        if self.eat(punct) { Ok(()) } else { Err(self.expected(&format!("`{}`", char::from(punct)))) }
    }

    pub fn word(&mut self, what: &str) -> Parsed<Name<'a>> {
        match self.token.kind {
            Kind::Word(text) if !self.at_definition() => Ok(Name { text, span: self.advance() }),
            _ => Err(self.expected(what)),
        }
    }

    pub fn bytes(&mut self) -> Parsed<Vec<u8>> {
        let Kind::Text(text) = self.token.kind else { return Err(self.expected("a string in quotes")) };
        self.advance();
        Ok(unescape(text))
    }

    pub fn string(&mut self) -> Parsed<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }

    /// Parses members between `open` and `close`. A broken member is skipped, so that later mistakes are found too.
    pub fn members<T>(
        &mut self,
        [open, close]: [u8; 2],
        mut member: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let opening = self.token.span;
        self.expect(open)?;
        let (level, mut members, mut failed) = (self.brackets, Vec::new(), false);
        while !self.eat(close) {
            if self.at_definition() || matches!(self.token.kind, Kind::End | Kind::Punct(b'}' | b')')) {
                // Skipping a broken member may have taken the closing bracket with it.
                if !failed {
                    let problem = self.mismatch(&format!("`{}`", char::from(close)));
                    self.report(problem.after(opening, "opened here"));
                }
                self.brackets = level - 1;
                break;
            }
            let (start, first_word) = (self.token.span, self.words.len());
            match member(self) {
                Ok(parsed) => members.push(parsed),
                Err(Reported) => {
                    failed = true;
                    self.skip_member(start, level, close);
                    self.skipped.extend(self.words.drain(first_word..));
                }
            }
            self.eat_separator();
        }
        Ok(members)
    }

    fn skip_member(&mut self, start: Span, level: usize, close: u8) {
        while self.token.kind != Kind::End && !self.at_definition() {
            let next_member = self.token.starts_line && self.token.span != start;
            let boundary = next_member || self.at(close) || self.at(b';') || (close == b')' && self.at(b'}'));
            if self.brackets <= level && boundary {
                return;
            }
            self.advance();
        }
    }

    /// Ends a header or definition that began at `start`. If it failed, skips to the next one.
    pub fn end_definition(&mut self, start: Span, outcome: Parsed<()>) {
        if outcome.is_err() {
            while self.token.kind != Kind::End && (self.token.span == start || !self.at_definition()) {
                self.advance();
            }
            self.skipped.extend(&self.words);
        }
        self.words.clear();
        self.brackets = 0;
    }

    /// Whether a new definition or header surely starts here. A field that is named after a keyword does not begin
    /// a line with its name.
    fn at_definition(&self) -> bool {
        let (Kind::Word(word), true) = (self.token.kind, self.token.starts_line) else { return false };
        match self.following.kind {
            _ if self.following.starts_line => false,
            Kind::Word(_) => DEFINITION_KEYWORDS.contains(&word) || word == "namespace",
            Kind::Text(_) => word == "include",
            _ => false,
        }
    }

    pub fn expected(&mut self, what: &str) -> Reported {
        self.unexpected(self.mismatch(what))
    }

    /// Reports a problem with the current token, unless the lexer has.
    pub fn unexpected(&mut self, problem: Problem) -> Reported {
        if self.token.kind == Kind::Invalid { Reported } else { self.report(problem) }
    }

    pub fn mismatch(&self, what: &str) -> Problem {
        let (span, found) = match self.token.kind {
            Kind::Word(word) => (self.token.span, format!("`{word}`")),
            Kind::Punct(punct) => (self.token.span, format!("`{}`", char::from(punct))),
            Kind::Int(_) | Kind::Double(_) => (self.token.span, "a number".into()),
            Kind::Text(_) => (self.token.span, "a string".into()),
            Kind::End | Kind::Invalid => (self.previous, "the end of the file".into()),
        };
        Problem::error(span, format!("expected {what}, found {found}"))
    }

    pub fn report(&mut self, problem: Problem) -> Reported {
        self.lexer.report(problem);
        Reported
    }
}
