//! Rules about text that tools built on a schema share with the loader.

/// The candidate that `word` is most likely a misspelling of, if any is near enough.
///
/// ```
/// assert_eq!(tideweir_idl::closest("getTabel", ["get_table", "get_tables"]), Some("get_table"));
/// assert_eq!(tideweir_idl::closest("drop", ["get_table"]), None);
/// ```
pub fn closest<T: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    // An edit distance costs the product of the two lengths.
    const LONGEST: usize = 128;
    if word.len() > LONGEST {
        return None;
    }
    let fold = |text: &str| text.to_lowercase().replace('_', "");
    let word = fold(word);
    let tolerance = (word.len() + 1) / 3;
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len() <= LONGEST)
        .map(|candidate| (strsim::osa_distance(&word, &fold(candidate.as_ref())), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// Whether a terminal would act on `c` rather than show it: control characters, tab and newline among them, and
/// those that reorder text.
pub fn drives_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Reads a uuid written as `00112233-4455-6677-8899-aabbccddeeff`, in either case and optionally in braces.
pub fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let text = text.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or(text);
    if !text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) {
        return None;
    }
    let mut digits = text.chars().filter(|&c| c != '-');
    digits.try_fold(0, |bits, digit| Some(bits << 4 | u128::from(digit.to_digit(16)?))).map(u128::to_be_bytes)
}

/// Writes a uuid as [`parse_uuid`] reads it.
pub fn format_uuid(bytes: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
