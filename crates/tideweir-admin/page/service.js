// The panels for a server and for a client.

import { Chart } from "./chart.js";
import { Table, element, pill } from "./dom.js";
import { bytes, count, duration, gained, paired, quantile, rate, sum, whole } from "./numbers.js";

const TONES = ["accent", "second", "third", "unknown", "down", "up"];

export class ServerPanel {
  #summary = element("span", "faint");
  #calls = new Chart("Calls a second", "", count, [
    ["ran", "accent"],
    ["failed", "unknown"],
    ["refused", "down"],
  ]);
  #latency = new Chart("Latency", "", duration, [
    ["p99", "second"],
    ["p50", "accent"],
  ]);
  #inFlight = new Chart("Calls in flight", "", count, [["admitted", "accent"]]);
  #unsent = new Chart("Unsent bytes", "fullest connection", bytes, [["unsent", "accent"]]);
  #memory = new Chart("Memory", "held by messages", bytes, [["held", "accent"]]);
  #pauses;
  #methods = new Table("Methods", [
    ["Method", (it) => it.name, "name"],
    ["Calls/s", (it) => count(it.rates.calls)],
    ["Failed/s", (it) => count(it.rates.errors)],
    ["Refused/s", (it) => count(it.rates.refused)],
    ["p50", (it) => duration(quantile(it.recent, 0.5))],
    ["p99", (it) => duration(quantile(it.recent, 0.99))],
    ["Calls", (it) => whole(it.calls)],
    ["Failed", (it) => whole(it.errors)],
    ["Refused", (it) => whole(it.refused)],
  ]);
  #pools = new Table("Pools", [
    ["Pool", ([pool]) => pool.name, "name"],
    ["Busy threads", ([pool]) => filled(pool.busy, pool.threads)],
    ["Queued calls", ([pool]) => filled(pool.queued, pool.capacity)],
    ["Wait p50", ([pool, before]) => duration(quantile(gained(pool.wait, before.wait), 0.5))],
    ["Wait p99", ([pool, before]) => duration(quantile(gained(pool.wait, before.wait), 0.99))],
  ]);

  constructor(server) {
    const causes = Object.keys(server.pauses).map((cause, index) => [
      cause.replace("_", " "),
      TONES[index % TONES.length],
    ]);
    this.#pauses = new Chart("Pauses a second", "by cause", count, causes);
    const charts = [this.#calls, this.#latency, this.#pauses, this.#inFlight, this.#unsent, this.#memory];
    this.node = element(
      "section",
      "",
      element("h2", "", `Server ${server.name}`, this.#summary),
      element("div", "charts", ...charts.map((chart) => chart.node)),
      this.#methods.node,
      this.#pools.node,
    );
  }

  update(server, before, time, seconds) {
    const closes = Object.entries(server.closes).filter(([, closed]) => closed > 0);
    this.#summary.textContent = [
      ` · ${whole(server.connections)} connections`,
      `${bytes(server.unsent_bytes)} unsent in all`,
      ...closes.map(([cause, closed]) => `${whole(closed)} closed (${cause.replace("_", " ")})`),
    ].join(" · ");

    const methods = paired(server.methods, before.methods).map(([method, old]) => ({
      ...method,
      rates: Object.fromEntries(
        ["calls", "errors", "refused"].map((key) => [key, rate(method[key], old[key], seconds)]),
      ),
      recent: gained(method.latency, old.latency),
    }));
    const total = (key) => (seconds > 0 ? sum(methods, (method) => method.rates[key]) : null);
    const recent = methods.flatMap((method) => method.recent);
    const pauses = Object.keys(server.pauses).map((cause) => rate(server.pauses[cause], before.pauses[cause], seconds));
    this.#calls.add(time, ["calls", "errors", "refused"].map(total));
    this.#latency.add(time, [quantile(recent, 0.99), quantile(recent, 0.5)]);
    this.#pauses.add(time, pauses, { headline: sum(pauses, Number) });
    this.#inFlight.add(time, [server.calls_in_flight], watermarks(server.call_watermarks));
    this.#unsent.add(time, [server.most_unsent_bytes], watermarks(server.unsent_watermarks));
    this.#memory.add(time, [server.memory_bytes], { marks: [["budget", server.memory_budget]] });

    const asked = (method) => method.calls + method.refused;
    this.#methods.show(methods.filter(asked).sort((a, b) => asked(b) - asked(a)));
    this.#pools.show(paired(server.pools, before.pools));
  }
}

export class ClientPanel {
  #summary = element("span", "faint");
  #notice = element("p", "card notice");
  #backends = new Table("Backends", [
    ["Backend", (it) => it.name, "name"],
    [
      "State",
      (it) => (it.ejected ? pill("ejected", "down") : it.unreachable ? pill("unreachable", "down") : pill("up", "up")),
    ],
    ["Calls/s", (it) => count(it.rate)],
    ["Latency", (it) => duration(it.latency)],
    ["Connections", (it) => whole(it.connections)],
    ["In flight", (it) => whole(it.in_flight)],
    ["Waiting", (it) => whole(it.waiting)],
    ["Refusals", (it) => whole(it.refusals)],
    ["Timeouts", (it) => whole(it.timeouts)],
    ["Failures", (it) => whole(it.failures)],
    ["Error", (it) => it.unreachable ?? "", "prose"],
  ]);

  constructor(client) {
    const heading = element("h2", "", `Client ${client.name}`, this.#summary);
    this.node = element("section", "", heading, this.#notice, this.#backends.node);
  }

  update(client, before, time, seconds) {
    this.#summary.textContent = ` · ${whole(client.retries)} retries · ${whole(client.hedges)} hedges`;
    this.#notice.textContent = client.discovery_error ? `The list may be stale: ${client.discovery_error}` : "";
    const isBad = (backend) => Number(backend.ejected || backend.unreachable !== null);
    const backends = paired(client.backends, before.backends).map(([backend, old]) => ({
      ...backend,
      rate: rate(backend.calls, old.calls, seconds),
    }));
    this.#backends.show(
      backends.sort((a, b) => isBad(b) - isBad(a)),
      backends.length === 0 ? "none yet" : "",
    );
  }
}

/** The program's own counters and gauges. */
export class NumbersPanel {
  #table = new Table("Other numbers", [
    ["Name", (it) => it.name, "name"],
    ["Meaning", (it) => it.help, "prose"],
    ["Value", (it) => (it.value === null ? "" : whole(it.value))],
  ]);
  node = this.#table.node;

  update({ numbers }) {
    this.#table.show(numbers);
  }
}

const watermarks = ({ high, low }) => ({
  marks: [
    ["pause at", high],
    ["resume at", low],
  ],
});

function filled(value, max) {
  const meter = Object.assign(element("meter"), { max, value, low: max * 0.75, high: max * 0.95, optimum: 0 });
  return element("span", "", `${whole(value)} of ${whole(max)}`, meter);
}
