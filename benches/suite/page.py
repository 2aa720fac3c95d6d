"""Markdown tables, and their places in docs/performance.md."""

from collections.abc import Iterable, Iterator

from .harness import ROOT

PAGE = ROOT / "docs/performance.md"

# Cells by their column's heading. A table's first row gives its columns.
Row = dict[str, str]
Rows = Iterator[Row]


def table(rows: Iterable[Row]) -> Iterator[str]:
    columns: list[str] = []
    for row in rows:
        if not columns:
            columns = list(row)
            yield f"| {' | '.join(columns)} |"
            yield "|---" * len(columns) + "|"
        yield f"| {' | '.join(row.get(column, '') for column in columns)} |"


def figure(value: float, unit: str = "") -> str:
    """Three significant digits, which is more than repeats from run to run."""
    rounded = float(f"{value:.3g}")
    digits = f"{rounded:,.0f}" if rounded >= 100 or rounded == 0 else f"{rounded:#.3g}"
    return f"{digits} {unit}".rstrip()


def times(ratio: float) -> str:
    return f"{figure(ratio)}x"


def replace(section: str, lines: list[str]) -> None:
    """Puts `lines` between the section's two markers."""
    opening, closing = f"<!-- benches/run {section} -->\n", "<!-- end -->\n"
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(opening)
    old, closed, after = rest.partition(closing)
    if not closed or "<!-- benches/run" in old:
        raise LookupError(f"{PAGE} lacks the markers {opening.strip()} and {closing.strip()}")
    PAGE.write_text(before + "\n".join([opening, *lines, "", closing]) + after, encoding="utf-8")
