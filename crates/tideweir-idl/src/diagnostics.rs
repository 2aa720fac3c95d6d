use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::drives_terminal;
use crate::syntax::Span;

/// How many errors, and how many warnings, are kept. The rest are only counted.
const MAX_SHOWN: usize = 50;
/// A line or message longer than this many bytes is not shown in full.
const MAX_TEXT: usize = 1000;

/// The errors and warnings from loading IDL.
///
/// `Display` and `Debug` both print them as rustc would, so `?` in a build script gives a readable failure. Nothing
/// in a file or its name can put a control character in the output.
#[derive(Clone, Default)]
pub struct Diagnostics {
    shown: Vec<Diagnostic>,
    errors: usize,
    warnings: usize,
}

impl Diagnostics {
    /// Whether there is nothing to report.
    pub fn is_empty(&self) -> bool {
        self.shown.is_empty()
    }

    /// The number of errors.
    pub fn error_count(&self) -> usize {
        self.errors
    }

    /// The number of warnings.
    pub fn warning_count(&self) -> usize {
        self.warnings
    }

    /// The text of `Display`, with ANSI colours.
    pub fn colored(&self) -> String {
        self.render(&Renderer::styled())
    }

    /// Records a problem that has no place in any file.
    pub(crate) fn error(&mut self, message: &str) {
        self.errors += 1;
        self.shown.push(Diagnostic { error: true, message: printable(message), help: None, place: None, first: None });
    }

    /// Whether further errors go unseen, so that it is not worth looking for suggestions.
    pub(crate) fn is_full(&self) -> bool {
        self.errors >= MAX_SHOWN
    }

    pub(crate) fn add(&mut self, source: &Source, problem: Problem) {
        let count = if problem.error { &mut self.errors } else { &mut self.warnings };
        *count += 1;
        if *count > MAX_SHOWN {
            return;
        }
        let place = Place::new(source, problem.span);
        // A file is checked in several passes, but its problems are shown from top to bottom.
        let later = |other: &&Diagnostic| {
            other.place.as_ref().is_some_and(|other| other.path == place.path && other.line > place.line)
        };
        let position = self.shown.len() - self.shown.iter().rev().take_while(later).count();
        let diagnostic = Diagnostic {
            error: problem.error,
            message: printable(&problem.message),
            help: problem.help.as_deref().map(printable),
            place: Some(place),
            first: problem.first.map(|(span, label)| (Place::new(source, span), label)),
        };
        self.shown.insert(position, diagnostic);
    }

    fn render(&self, renderer: &Renderer) -> String {
        let mut parts: Vec<_> = self.shown.iter().map(|diagnostic| renderer.render(&[diagnostic.group()])).collect();
        let hidden = (self.errors + self.warnings).saturating_sub(self.shown.len());
        if hidden > 0 {
            parts.push(format!("and {hidden} more"));
        }
        parts.join("\n\n")
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(&Renderer::plain()))
    }
}

impl fmt::Debug for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}

impl std::error::Error for Diagnostics {}

/// A file's name, as messages show it, and its bytes.
pub(crate) struct Source {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// An error or warning about a span of the file at hand.
pub(crate) struct Problem {
    error: bool,
    span: Span,
    message: String,
    help: Option<String>,
    first: Option<(Span, &'static str)>,
}

impl Problem {
    pub fn error(span: Span, message: impl Into<String>) -> Self {
        Self { error: true, span, message: message.into(), help: None, first: None }
    }

    pub fn warning(span: Span, message: impl Into<String>) -> Self {
        Self { error: false, ..Self::error(span, message) }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn suggest(self, name: Option<impl fmt::Display>) -> Self {
        Self { help: name.map(|name| format!("did you mean `{name}`?")).or(self.help), ..self }
    }

    /// Also points at an earlier place that explains the problem.
    pub fn after(self, span: Span, label: &'static str) -> Self {
        Self { first: Some((span, label)), ..self }
    }
}

#[derive(Clone)]
struct Diagnostic {
    error: bool,
    message: String,
    help: Option<String>,
    place: Option<Place>,
    first: Option<(Place, &'static str)>,
}

impl Diagnostic {
    fn group(&self) -> Group<'_> {
        let level = if self.error { Level::ERROR } else { Level::WARNING };
        let mut group = Group::with_title(level.primary_title(&self.message));
        if let Some(place) = &self.place {
            group = place.show(group, AnnotationKind::Primary, None);
        }
        if let Some((place, label)) = &self.first {
            group = place.show(group, AnnotationKind::Context, Some(label));
        }
        group.elements(self.help.iter().map(|help| Level::HELP.message(help)))
    }
}

/// The first line of a span, copied out of its file.
#[derive(Clone)]
struct Place {
    path: String,
    line: usize,
    column: usize,
    /// The line and the span's range in it, unless the line is too long to show.
    excerpt: Option<(String, std::ops::Range<usize>)>,
}

impl Place {
    fn new(source: &Source, span: Span) -> Self {
        let (before, after) = source.bytes.split_at(span.start);
        let lead = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        let rest = after.split(|byte| matches!(byte, b'\r' | b'\n')).next().unwrap_or_default();
        let excerpt = (lead.len() + rest.len() <= MAX_TEXT).then(|| {
            let (marked, tail) = rest.split_at(rest.len().min(span.end - span.start));
            let [lead, marked, tail] = [lead, marked, tail].map(|part| printable(&String::from_utf8_lossy(part)));
            (format!("{lead}{marked}{tail}"), lead.len()..lead.len() + marked.len())
        });
        let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
        Self { path: printable(&source.name), line, column: lead.len() + 1, excerpt }
    }

    fn show<'a>(&'a self, group: Group<'a>, kind: AnnotationKind, label: Option<&'a str>) -> Group<'a> {
        match &self.excerpt {
            Some((text, range)) => group.element(
                Snippet::source(text)
                    .path(&self.path)
                    .line_start(self.line)
                    .annotation(kind.span(range.clone()).label(label)),
            ),
            None => group.element(Origin::path(&self.path).line(self.line).char_column(self.column)),
        }
    }
}

fn printable(text: &str) -> String {
    text.chars().take(MAX_TEXT).map(|c| if drives_terminal(c) && c != '\t' { '\u{fffd}' } else { c }).collect()
}
