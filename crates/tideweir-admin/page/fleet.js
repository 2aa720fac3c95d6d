// The panel for a monitor.

import { Chart } from "./chart.js";
import { Table, element, pill } from "./dom.js";
import { FleetMap, lastError } from "./map.js";
import { age, count, duration, gained, quantile, rate, whole } from "./numbers.js";

const STATES = ["up", "down", "unknown"];
const URGENCY = { down: 0, unknown: 1, up: 2 };

export class FleetPanel {
  #names = [];
  #targets = [];
  #onlyState = null;
  #summary = element("span", "faint");
  #notice = element("p", "card notice");
  #search = Object.assign(element("input"), {
    type: "search",
    placeholder: "Search names and errors",
    ariaLabel: "Search",
  });
  #buttons = STATES.map((state) => element("button", state));
  #map = new FleetMap((target) => {
    this.#search.value = target.name;
    this.#filter();
  });
  #table = new Table("Targets", [
    ["Target", (it) => it.name, "name"],
    ["State", (it) => pill(it.state, it.state)],
    ["For", (it) => age(it.age)],
    ["Latency", (it) => duration(it.latency)],
    ["Reason", (it) => it.reason, "prose"],
    ["Earlier error", lastError, "prose"],
  ]);
  #trouble = new Chart("Not up", "", count, [
    ["down", "down"],
    ["unknown", "unknown"],
  ]);
  #probes = new Chart("Probes a second", "", count, [
    ["passed", "up"],
    ["failed", "down"],
    ["inconclusive", "unknown"],
    ["late", "second"],
  ]);
  #latency = new Chart("Probe latency", "", duration, [
    ["p99", "second"],
    ["p50", "accent"],
  ]);

  constructor() {
    this.#search.addEventListener("input", () => this.#filter());
    STATES.forEach((state, index) =>
      this.#buttons[index].addEventListener("click", () => {
        this.#onlyState = this.#onlyState === state ? null : state;
        this.#filter();
      }),
    );
    this.node = element(
      "section",
      "",
      element("h2", "", "Fleet", this.#summary),
      this.#notice,
      element("div", "card", element("div", "controls", ...this.#buttons, this.#search), this.#map.node),
      element("div", "charts", this.#trouble.node, this.#probes.node, this.#latency.node),
      this.#table.node,
    );
  }

  update(monitor, before, time, seconds) {
    const { names, texts, rows } = monitor.map;
    this.#names = names ?? this.#names;
    this.#targets = rows.map(([state, stateAge, reason, micros, error, errorAge], index) => ({
      name: this.#names[index],
      state: texts[state],
      age: stateAge,
      reason: texts[reason],
      latency: micros === null ? null : micros / 1e6,
      error: error === null ? null : texts[error],
      errorAge,
      matches: true,
    }));
    this.#summary.textContent = ` · ${whole(rows.length)} targets, each probed every ${duration(monitor.interval)}`;
    this.#notice.textContent = [
      monitor.discovery_error && `The list may be stale: ${monitor.discovery_error}.`,
      monitor.descriptors_needed && `The limit on open files should be ${whole(monitor.descriptors_needed)} or more.`,
    ]
      .filter(Boolean)
      .join(" ");
    STATES.forEach((state, index) => (this.#buttons[index].textContent = `${whole(monitor[state])} ${state}`));

    const rates = ["passed", "failed", "inconclusive", "late"].map((key) =>
      rate(monitor.probes[key], before.probes[key], seconds),
    );
    const recent = gained(monitor.probes.latency, before.probes.latency);
    this.#trouble.add(time, [monitor.down, monitor.unknown], { headline: monitor.down + monitor.unknown });
    this.#probes.add(time, rates, { headline: rates[0] === null ? null : rates[0] + rates[1] + rates[2] });
    this.#latency.add(time, [quantile(recent, 0.99), quantile(recent, 0.5)]);
    this.#filter();
  }

  #filter() {
    const wanted = this.#search.value.trim().toLowerCase();
    const has = (text) => text?.toLowerCase().includes(wanted);
    for (const target of this.#targets) {
      const isFound = !wanted || has(target.name) || has(target.reason) || has(target.error);
      target.matches = isFound && (this.#onlyState ?? target.state) === target.state;
    }
    STATES.forEach((state, index) => (this.#buttons[index].ariaPressed = state === this.#onlyState));
    this.#map.show(this.#targets);
    const matching = this.#targets.filter((target) => target.matches);
    matching.sort((a, b) => URGENCY[a.state] - URGENCY[b.state]);
    this.#table.show(matching, matching.length === 0 ? "none matches" : "");
  }
}
