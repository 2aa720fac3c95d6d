import { color, element, surface } from "./dom.js";

/** The chart starts out this many seconds wide, and widens as it fills. */
const NARROWEST = 30;
const WIDEST = 300;
const MARGIN = { left: 54, top: 12, bottom: 18 };

/** A card with the recent history of a few series, each given as `[label, colour]`. */
export class Chart {
  #series;
  #format;
  #samples = [];
  #marks = [];
  #headline = element("div", "headline");
  #legend = element("div", "legend");
  #canvas = element("canvas");

  constructor(title, note, format, series) {
    this.#format = format;
    this.#series = series;
    this.#canvas.role = "img";
    this.#canvas.ariaLabel = `${title}, over time`;
    const heading = element("h3", "", title, element("span", "faint", note ? ` · ${note}` : ""));
    this.node = element("div", "card chart", heading, this.#headline, this.#legend, this.#canvas);
    new ResizeObserver(() => this.#draw()).observe(this.#canvas);
  }

  /** Adds a value, or null, to each series. `marks` are limits to draw, as `[label, value]` with the highest first. */
  add(time, values, { marks = [], headline = values[0] } = {}) {
    this.#samples = [...this.#samples.filter((sample) => time - sample.time <= WIDEST), { time, values }];
    this.#marks = marks;
    this.#headline.textContent = this.#format(headline);
    const entries = this.#series.map(([label, tone], index) => {
      const dot = element("span", "dot");
      dot.style.color = `var(--${tone})`;
      return element("span", "", dot, `${label} ${this.#format(values[index])}`);
    });
    const limits = marks.map(([label, value]) => element("span", "", `┄ ${label} ${this.#format(value)}`));
    this.#legend.replaceChildren(...entries, ...limits);
    this.#draw();
  }

  #draw() {
    if (this.#samples.length === 0) return;
    const { context, width, height } = surface(this.#canvas);
    const now = this.#samples.at(-1).time;
    const span = Math.max(NARROWEST, now - this.#samples[0].time);
    const { top, share, ticks } = this.#scale();
    const floor = height - MARGIN.bottom;
    const x = (time) => width - 1 - ((now - time) / span) * (width - 1 - MARGIN.left);
    const y = (value) => floor - share(value / top) * (floor - MARGIN.top);
    const rule = (value, tone) => {
      context.strokeStyle = color(tone);
      context.stroke(new Path2D(`M${MARGIN.left} ${Math.round(y(value)) + 0.5}H${width}`));
    };

    context.font = `11px ${getComputedStyle(this.#canvas).fontFamily}`;
    context.fillStyle = color("faint");
    context.fillText(`${Math.round(span)} s ago`, MARGIN.left, height - 3);
    context.textAlign = "right";
    context.fillText("now", width, height - 3);
    for (const value of ticks) {
      rule(value, "line");
      context.fillText(this.#format(value), MARGIN.left - 6, y(value) + 4);
    }
    context.setLineDash([4, 3]);
    this.#marks.forEach(([, value], index) => rule(value, index === 0 ? "down" : "unknown"));
    context.setLineDash([]);

    context.lineWidth = 1.6;
    context.lineJoin = context.lineCap = "round";
    for (let index = this.#series.length - 1; index >= 0; index--) {
      context.strokeStyle = context.fillStyle = color(this.#series[index][1]);
      for (const run of this.#runs(index)) {
        const path = `M${run.map(([time, value]) => `${x(time)} ${y(value)}`).join("L")}h0`;
        context.stroke(new Path2D(path));
        context.globalAlpha = 0.1;
        context.fill(new Path2D(`${path}V${floor}H${x(run[0][0])}`));
        context.globalAlpha = 1;
      }
    }
  }

  /** Against a limit the scale is a square root, so that ordinary values stay visible far below it. */
  #scale() {
    const peak = Math.max(0, ...this.#samples.flatMap((sample) => sample.values));
    if (this.#marks.length > 0) {
      const [, limit] = this.#marks[0];
      return { top: Math.max(peak, limit), share: Math.sqrt, ticks: [0, limit / 16, limit / 4, limit] };
    }
    const power = 10 ** Math.floor(Math.log10(peak || 1));
    const top = [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= peak) * power || power;
    return { top, share: (fraction) => fraction, ticks: [0, top / 2, top] };
  }

  /** The stretches of a series between its gaps. A series after the first is left out while it is all zero. */
  #runs(index) {
    if (index > 0 && !this.#samples.some(({ values }) => values[index])) return [];
    const runs = [[]];
    for (const { time, values } of this.#samples) {
      if (values[index] === null) runs.push([]);
      else runs.at(-1).push([time, values[index]]);
    }
    return runs.filter((run) => run.length > 0);
  }
}
