//! Lays out code as rustfmt would, near enough.

/// The longest expression that stays on one line. It leaves room for indentation.
const WIDTH: usize = 96;

/// `head { lines }`, with a line each.
pub(super) fn block<T: AsRef<str>>(head: &str, lines: impl IntoIterator<Item = T>) -> String {
    let mut body = String::new();
    for line in lines {
        indent(&mut body, line.as_ref(), "\n");
    }
    if body.is_empty() { format!("{head} {{}}") } else { format!("{head} {{\n{body}}}") }
}

/// A block with an empty line between its items.
pub(super) fn spaced_block(head: &str, items: impl IntoIterator<Item = String>) -> String {
    let body = items.into_iter().collect::<Vec<_>>().join("\n\n");
    block(head, Some(body).filter(|body| !body.is_empty()))
}

/// Items between commas: on one line if they fit, else on a line each.
pub(super) fn list(open: &str, items: impl IntoIterator<Item = String>, close: &str) -> String {
    let items: Vec<_> = items.into_iter().collect();
    let line = format!("{open}{}{close}", items.join(", "));
    if items.is_empty() || line.len() <= WIDTH && !line.contains('\n') {
        return line;
    }
    let mut lines = String::new();
    items.iter().for_each(|item| indent(&mut lines, item, ",\n"));
    format!("{}\n{lines}{}", open.trim_end(), close.trim_start())
}

/// A struct expression.
pub(super) fn literal(name: &str, fields: Vec<String>) -> String {
    if fields.is_empty() {
        return format!("{name} {{}}");
    }
    let has_base = fields.last().is_some_and(|last| last.starts_with(".."));
    let text = list(&format!("{name} {{ "), fields, " }");
    match text.strip_suffix(",\n}") {
        Some(start) if has_base => format!("{start}\n}}"),
        _ => text,
    }
}

/// A chain of method calls, each with its dot.
pub(super) fn chain(receiver: &str, calls: impl IntoIterator<Item = String>) -> String {
    let calls: Vec<_> = calls.into_iter().collect();
    let line = format!("{receiver}{}", calls.concat());
    if line.len() <= WIDTH {
        return line;
    }
    let mut lines = format!("{receiver}\n");
    indent(&mut lines, &calls.join("\n"), "");
    lines
}

/// Appends `text` one level further in, and then `end`.
fn indent(out: &mut String, text: &str, end: &str) {
    for line in text.split_inclusive('\n') {
        if line != "\n" {
            out.push_str("    ");
        }
        out.push_str(line);
    }
    out.push_str(end);
}
