import { color, element, pill, surface } from "./dom.js";
import { age, duration } from "./numbers.js";

/** The map's cells shrink until it fits in about this height. */
const HEIGHT = 300;
const LARGEST_CELL = 28;
const SMALLEST_CELL = 3;

/** A square for each target, on one canvas so that tens of thousands stay quick. */
export class FleetMap {
  #canvas = element("canvas");
  #tip = element("div", "card tip");
  #targets = [];
  #cell = LARGEST_CELL;
  #columns = 1;
  #pointer = null;

  constructor(onPick) {
    this.#canvas.role = "img";
    this.#canvas.ariaLabel = "A map of the fleet. The table below has the same facts.";
    this.#tip.hidden = true;
    this.node = element("div", "map", this.#canvas, this.#tip);
    this.#canvas.addEventListener("pointermove", ({ offsetX, offsetY }) => this.#point({ offsetX, offsetY }));
    this.#canvas.addEventListener("pointerleave", () => this.#point(null));
    this.#canvas.addEventListener("click", (event) => this.#at(event) && onPick(this.#at(event)));
    addEventListener("resize", () => this.show(this.#targets));
  }

  /** Targets whose `matches` is false are dimmed. */
  show(targets) {
    this.#targets = targets;
    const width = this.node.clientWidth;
    const fitting = Math.floor(Math.sqrt((width * HEIGHT) / targets.length));
    this.#columns = Math.max(1, Math.floor(width / Math.max(SMALLEST_CELL, Math.min(LARGEST_CELL, fitting))));
    const cell = (this.#cell = Math.floor(width / this.#columns));
    this.#canvas.style.height = `${Math.ceil(targets.length / this.#columns) * cell}px`;

    const { context } = surface(this.#canvas);
    const side = cell - Math.ceil(cell / 10);
    for (const [state, tone] of [
      ["up", "calm"],
      ["unknown", "unknown"],
      ["down", "down"],
    ]) {
      context.fillStyle = color(tone);
      targets.forEach((target, index) => {
        if (target.state !== state) return;
        context.globalAlpha = target.matches ? 1 : 0.13;
        context.fillRect((index % this.#columns) * cell, Math.floor(index / this.#columns) * cell, side, side);
      });
    }
    this.#point(this.#pointer);
  }

  #at({ offsetX, offsetY }) {
    const [column, row] = [offsetX, offsetY].map((offset) => Math.floor(offset / this.#cell));
    return column < this.#columns ? this.#targets[row * this.#columns + column] : undefined;
  }

  #point(pointer) {
    this.#pointer = pointer;
    const target = pointer && this.#at(pointer);
    this.#tip.hidden = !target;
    if (!target) return;
    const latency = target.latency === null ? "" : `, in ${duration(target.latency)}`;
    this.#tip.replaceChildren(
      element("h3", "", `${target.name} `, pill(`${target.state} for ${age(target.age)}`, target.state)),
      element("div", "", target.reason + latency),
      element("div", "faint", lastError(target) && `Last error: ${lastError(target)}`),
    );
    const left = Math.min(pointer.offsetX + 14, this.node.clientWidth - this.#tip.offsetWidth);
    Object.assign(this.#tip.style, { left: `${left}px`, top: `${pointer.offsetY + 18}px` });
  }
}

/** A target's last error, unless that is already the reason for its state. */
export function lastError({ error, errorAge, reason }) {
  return error === null || error === reason ? "" : `${error} (${age(errorAge)} ago)`;
}
