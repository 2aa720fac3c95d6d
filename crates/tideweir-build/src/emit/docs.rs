//! IDL comments as rustdoc.
//!
//! They were not written as Markdown. Nothing in them may become a doctest or HTML.

/// The `///` lines for `doc`, each with its line end.
pub(super) fn comment(doc: Option<&str>) -> String {
    let Some(doc) = doc else { return String::new() };
    let mut text = doc.replace('\t', "    ");
    text.retain(is_safe);
    let mut lines = Vec::new();
    let mut rest: &[&str] = &text.trim().lines().map(str::trim_end).collect::<Vec<_>>();
    while let [first, after @ ..] = rest {
        if first.is_empty() {
            lines.push(String::new());
            rest = after;
        } else if is_fence(first) {
            let len = after.iter().position(|line| is_fence(line)).unwrap_or(after.len());
            preformatted(&after[..len], &mut lines);
            rest = after.get(len + 1..).unwrap_or_default();
        } else {
            let paragraph;
            (paragraph, rest) =
                rest.split_at(rest.iter().take_while(|line| !line.is_empty() && !is_fence(line)).count());
            if paragraph.iter().any(|line| ["    ", "```", "~~~"].iter().any(|code| line.contains(code))) {
                preformatted(paragraph, &mut lines);
            } else {
                lines.extend(escape_html(&paragraph.join("\n")).lines().map(String::from));
            }
        }
    }
    lines.iter().map(|line| format!("/// {}", line.replace('$', "$$")).trim_end().to_owned() + "\n").collect()
}

/// rustc refuses stray carriage returns, and characters that change the direction of text.
fn is_safe(c: char) -> bool {
    c == '\n' || !c.is_control() && !matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn is_fence(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with("~~~") || line.starts_with("```") && !line.trim_start_matches('`').contains('`')
}

fn preformatted(block: &[&str], lines: &mut Vec<String>) {
    let ticks = block.iter().flat_map(|line| line.split(|c| c != '`')).map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(ticks.max(2) + 1);
    lines.push(format!("{fence}text"));
    lines.extend(block.iter().map(|line| line.to_string()));
    lines.push(fence);
}

/// Escapes `<` outside code spans.
fn escape_html(paragraph: &str) -> String {
    let parts: Vec<_> = paragraph.split('`').collect();
    let is_code = |index: usize| index % 2 == 1 && index + 1 < parts.len();
    let escaped =
        parts.iter().enumerate().map(|(i, part)| if is_code(i) { part.to_string() } else { part.replace('<', "&lt;") });
    escaped.collect::<Vec<_>>().join("`")
}
