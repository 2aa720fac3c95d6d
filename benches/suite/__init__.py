"""The sections of docs/performance.md, and what they share. `benches/run` is the way in."""
