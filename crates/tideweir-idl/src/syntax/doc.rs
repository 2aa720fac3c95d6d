use crate::drives_terminal;

/// The text of a whole `/** ... */` comment without its markers, margin of stars and common indentation.
pub(super) fn clean(comment: &[u8]) -> Option<String> {
    let mut text = String::from_utf8_lossy(&comment[1..comment.len() - 1]).into_owned();
    text.retain(|c| !drives_terminal(c) || matches!(c, '\n' | '\t'));
    let mut lines = text.trim_matches('*').lines().map(str::trim_end);
    let first = lines.next()?.trim_start();
    let mut rest: Vec<_> = lines.collect();

    if rest.iter().all(|line| line.is_empty() || line.trim_start().starts_with('*')) {
        for line in &mut rest {
            *line = line.trim_start().strip_prefix('*').unwrap_or_default();
        }
    }
    let indentation = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let common = rest.iter().filter(|line| !line.is_empty()).map(|line| indentation(line)).min().unwrap_or(0);

    let mut doc = String::from(first);
    for line in rest {
        doc.push('\n');
        doc.push_str(line.get(common..).unwrap_or_default());
    }
    let doc = doc.trim_matches('\n');
    (!doc.is_empty()).then(|| doc.to_owned())
}
