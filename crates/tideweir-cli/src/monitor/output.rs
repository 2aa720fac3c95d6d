use std::fmt::Write as _;
use std::io::{self, Write};
use std::time::SystemTime;

use anstyle::{AnsiColor, Style};
use humantime::format_rfc3339_millis;
use tideweir_idl::drives_terminal;
use tideweir_monitor::{Change, State, Status};

use crate::connect::with_flags;
use crate::terminal::{printable, stdout_has_color};

#[derive(Clone, Copy)]
pub enum Format {
    Text,
    Json,
}

#[derive(serde::Serialize)]
struct Line<'a> {
    time: String,
    target: &'a str,
    state: &'a str,
    reason: String,
}

impl Format {
    pub fn print_changes(self, changes: &[Change]) -> io::Result<()> {
        let (mut text, has_color) = (String::new(), stdout_has_color());
        for Change { time, target, state, reason, .. } in changes {
            text += &match self {
                Self::Json => json(*time, target, *state, reason)?,
                Self::Text => {
                    let (time, style) = (format_rfc3339_millis(*time), style(*state, has_color));
                    let (target, reason) = (printable(target), printable(with_flags(reason)));
                    format!("{time}  {target}  {style}{state}{style:#}  {reason}\n")
                }
            };
        }
        print(&text)
    }

    /// The targets that are down come last, where the eye falls.
    pub fn print_table(self, status: &Status) -> io::Result<()> {
        let (mut text, has_color) = (String::new(), stdout_has_color());
        let mut targets: Vec<_> = status.targets.iter().map(|target| (printable(&target.target), target)).collect();
        targets.sort_by_key(|(_, target)| target.state);
        let width = targets.iter().map(|(name, _)| name.len()).fold("TARGET".len(), usize::max);
        if let Self::Text = self {
            let _ = writeln!(text, "{:width$}  {:7}  {:>9}  REASON", "TARGET", "STATE", "LATENCY");
        }
        for (name, target) in targets {
            let (state, style) = (target.state, style(target.state, has_color));
            let latency = target.latency.map_or("-".to_owned(), |it| format!("{:.1} ms", it.as_secs_f64() * 1e3));
            let reason = printable(with_flags(&target.reason));
            text += &match self {
                Self::Json => json(target.since, &target.target, state, &target.reason)?,
                Self::Text => format!("{name:width$}  {style}{state:7}{style:#}  {latency:>9}  {reason}\n"),
            };
        }
        print(&text)?;
        writeln!(io::stderr(), "{}", State::ALL.map(|state| format!("{} {state}", status.count(state))).join(", "))
    }
}

fn json(time: SystemTime, target: &str, state: State, reason: &str) -> io::Result<String> {
    let time = format_rfc3339_millis(time).to_string();
    let mut line = String::new();
    for c in serde_json::to_string(&Line { time, target, state: state.label(), reason: with_flags(reason) })?.chars() {
        let _ = if drives_terminal(c) { write!(line, "\\u{:04x}", u32::from(c)) } else { line.write_char(c) };
    }
    Ok(line + "\n")
}

fn style(state: State, has_color: bool) -> Style {
    match state {
        _ if !has_color => Style::new(),
        State::Up => AnsiColor::Green.on_default(),
        State::Unknown => AnsiColor::Yellow.on_default(),
        State::Down => AnsiColor::Red.on_default().bold(),
    }
}

fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
}
