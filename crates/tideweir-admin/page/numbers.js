// Arithmetic on snapshots, and numbers as text.

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const NONE = "–";

export const whole = (value) => value.toLocaleString("en");
export const count = (value) => (value === null ? NONE : compact.format(value));

const scaled = (units) => (value) => {
  if (value === null) return NONE;
  if (value === 0) return "0";
  const [size, unit] = units.findLast(([least]) => value >= least) ?? units[0];
  return `${digits.format(value / size)} ${unit}`;
};

export const bytes = scaled([
  [1, "B"],
  [2 ** 10, "KiB"],
  [2 ** 20, "MiB"],
  [2 ** 30, "GiB"],
]);
export const duration = scaled([
  [1e-6, "µs"],
  [1e-3, "ms"],
  [1, "s"],
]);

export function age(seconds) {
  const [size, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ].find(([least]) => seconds >= 2 * least) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const sum = (items, read) => items.reduce((total, item) => total + read(item), 0);

/** Pairs each item with its namesake in the earlier snapshot, or with itself if it is new. */
export function paired(items, earlier) {
  const byName = new Map(earlier.map((item) => [item.name, item]));
  return items.map((item) => [item, byName.get(item.name) ?? item]);
}

/** How fast a counter has grown. */
export const rate = (now, before, seconds) => (seconds > 0 ? Math.max(0, now - before) / seconds : null);

/** What a histogram has gained since an earlier snapshot of it. */
export function gained(now, before) {
  const old = new Map(before);
  return now.map(([bound, total]) => [bound, total - (old.get(bound) ?? 0)]).filter(([, added]) => added > 0);
}

/** A bound that this fraction of the durations is below, or null if there are none. */
export function quantile(buckets, fraction) {
  let wanted = sum(buckets, ([, found]) => found) * fraction;
  for (const [bound, found] of buckets.toSorted(([a], [b]) => a - b)) {
    wanted -= found;
    if (wanted <= 0) return bound;
  }
  return null;
}
