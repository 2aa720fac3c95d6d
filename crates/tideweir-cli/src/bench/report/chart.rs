//! Line charts as SVG.

use std::fmt;

use super::Escaped;

const HEIGHT: f64 = 320.0;
/// A drawing's labels shrink with it, so a chart is drawn at several widths, and the style sheet shows one by its class.
const WIDTHS: [(f64, &str); 3] = [(320.0, "narrow"), (520.0, "medium"), (1100.0, "wide")];
/// About how wide a label's character is.
const CHARACTER: f64 = 7.5;
/// Room around the plot, for the labels of the axes.
const LEFT: f64 = 56.0;
const RIGHT: f64 = 28.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 46.0;

pub struct Chart {
    pub title: &'static str,
    pub caption: String,
    /// It has a row of the page to itself.
    pub is_wide: bool,
    pub x_title: &'static str,
    pub x: Axis,
    pub y: Axis,
    /// A straight line to compare with: its ends, and its label.
    pub guide: Option<([(f64, f64); 2], String)>,
    pub lines: Vec<Line>,
}

pub struct Line {
    /// The server's place among the results, which gives the colour, and its name.
    pub server: (usize, String),
    pub name: String,
    /// A CSS class.
    pub dashes: &'static str,
    pub points: Vec<Point>,
}

pub struct Point {
    pub x: f64,
    pub y: f64,
    /// A point that has a tooltip gets a marker, which is hollow if the point is in doubt.
    pub tip: Option<String>,
    pub in_doubt: bool,
}

pub struct Axis {
    ticks: Vec<f64>,
    is_logarithmic: bool,
    label: fn(f64) -> String,
}

impl Axis {
    /// From zero to a round number at or above `top`.
    pub fn linear(top: f64, label: fn(f64) -> String) -> Self {
        let top = if top > 0.0 { top } else { 1.0 };
        let magnitude = 10_f64.powf((top / 6.0).log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|step| top / (step * magnitude) <= 6.0).unwrap_or(10.0) * magnitude;
        let ticks = (0..=(top / step).ceil() as u32).map(|index| f64::from(index) * step).collect();
        Self { ticks, is_logarithmic: false, label }
    }

    /// The powers of ten around `values`.
    pub fn logarithmic(values: impl Iterator<Item = f64> + Clone, label: fn(f64) -> String) -> Self {
        let exponents = values.filter(|value| *value > 0.0).map(f64::log10);
        let low = exponents.clone().map(|exponent| (exponent + 1e-6).floor() as i32).min().unwrap_or(0);
        let high = exponents.map(|exponent| (exponent - 1e-6).ceil() as i32).fold(low + 1, i32::max);
        Self { ticks: (low..=high).map(|exponent| 10_f64.powi(exponent)).collect(), is_logarithmic: true, label }
    }

    pub fn top(&self) -> f64 {
        self.ticks[self.ticks.len() - 1]
    }

    /// How far along a value lies, from 0 to 1.
    fn position(&self, value: f64) -> f64 {
        let [value, low, high] =
            [value, self.ticks[0], self.top()].map(|value| if self.is_logarithmic { value.log10() } else { value });
        ((value - low) / (high - low)).clamp(0.0, 1.0)
    }
}

impl fmt::Display for Chart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = self.title;
        writeln!(f, "<figure><figcaption><h2>{title}</h2><p>{}</p></figcaption>", Escaped(&self.caption))?;
        for &(width, class) in &WIDTHS[..2 + usize::from(self.is_wide)] {
            Drawing { chart: self, width, class }.fmt(f)?;
        }
        write!(f, r#"<table class="legend">"#)?;
        for lines in self.lines.chunk_by(|a, b| a.server == b.server) {
            let (index, server) = &lines[0].server;
            write!(f, r#"<tr class="s{index}"><th>{}"#, Escaped(server))?;
            for Line { name, dashes, .. } in lines {
                let key = r#"<svg viewBox="0 0 24 8"><polyline points="0,4 24,4"/></svg>"#;
                write!(f, r#"<td class="{dashes}">{key}{}"#, Escaped(name))?;
            }
        }
        writeln!(f, "</table></figure>")
    }
}

/// A chart's plot at one width.
struct Drawing<'a> {
    chart: &'a Chart,
    width: f64,
    class: &'static str,
}

impl Drawing<'_> {
    fn place(&self, x: f64, y: f64) -> (f64, f64) {
        let (width, height) = (self.width - LEFT - RIGHT, HEIGHT - TOP - BOTTOM);
        (LEFT + self.chart.x.position(x) * width, TOP + (1.0 - self.chart.y.position(y)) * height)
    }

    fn draw_axes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (right, bottom) = (self.width - RIGHT, HEIGHT - BOTTOM);
        for &tick in &self.chart.y.ticks {
            let (y, label) = (self.place(1.0, tick).1, (self.chart.y.label)(tick));
            write!(f, r#"<path class="grid" d="M{LEFT} {y:.1}H{right}"/>"#)?;
            writeln!(f, r#"<text x="{}" y="{:.1}" text-anchor="end">{label}</text>"#, LEFT - 8.0, y + 4.0)?;
        }
        let Axis { ticks, label, .. } = &self.chart.x;
        let widest = ticks.iter().map(|&tick| label(tick).len() + 1).max().unwrap_or(1) as f64 * CHARACTER;
        let apart = (right - LEFT) / (ticks.len() - 1) as f64;
        for &tick in ticks.iter().step_by((widest / apart).ceil() as usize) {
            let (x, label) = (self.place(tick, 1.0).0, label(tick));
            write!(f, r#"<path class="axis" d="M{x:.1} {bottom}v5"/>"#)?;
            writeln!(f, r#"<text x="{x:.1}" y="{}" text-anchor="middle">{label}</text>"#, bottom + 19.0)?;
        }
        write!(f, r#"<path class="axis" d="M{LEFT} {bottom}H{right}"/>"#)?;
        let (x, y) = ((LEFT + right) / 2.0, HEIGHT - 6.0);
        writeln!(f, r#"<text x="{x}" y="{y}" text-anchor="middle">{}</text>"#, self.chart.x_title)
    }

    fn draw_line(&self, f: &mut fmt::Formatter<'_>, line: &Line) -> fmt::Result {
        write!(f, r#"<g class="s{} {}"><polyline points=""#, line.server.0, line.dashes)?;
        for (x, y) in line.points.iter().map(|point| self.place(point.x, point.y)) {
            write!(f, "{x:.1},{y:.1} ")?;
        }
        write!(f, r#""/>"#)?;
        for point in &line.points {
            let Some(tip) = point.tip.as_deref().map(Escaped) else { continue };
            let ((x, y), class) = (self.place(point.x, point.y), if point.in_doubt { "hollow" } else { "" });
            write!(f, r#"<circle class="{class}" cx="{x:.1}" cy="{y:.1}" r="3"><title>{tip}</title></circle>"#)?;
        }
        writeln!(f, "</g>")
    }
}

impl fmt::Display for Drawing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { chart: Chart { title, .. }, width, class } = self;
        writeln!(f, r#"<svg class="{class}" viewBox="0 0 {width} {HEIGHT}" role="img" aria-label="{title}">"#)?;
        self.draw_axes(f)?;
        if let Some((ends, label)) = &self.chart.guide {
            let [(x0, y0), (x1, y1)] = ends.map(|(x, y)| self.place(x, y));
            write!(f, r#"<path class="guide" d="M{x0:.1} {y0:.1}L{x1:.1} {y1:.1}"/>"#)?;
            // Each label goes where data seldom does: left of a slope's top, and above the start of a level line.
            let (x, y, anchor) = if y0 == y1 { (x0 + 6.0, y0 - 6.0, "start") } else { (x1 - 18.0, y1 + 14.0, "end") };
            writeln!(f, r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#, Escaped(label))?;
        }
        self.chart.lines.iter().try_for_each(|line| self.draw_line(f, line))?;
        writeln!(f, "</svg>")
    }
}
