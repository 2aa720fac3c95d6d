// Fetches the state every second, and keeps a panel for each thing in it. All history lives in the browser.

import { FleetPanel } from "./fleet.js";
import { age } from "./numbers.js";
import { ClientPanel, NumbersPanel, ServerPanel } from "./service.js";

const PERIOD_MS = 1000;
const TIMEOUT_MS = 5000;

const main = document.querySelector("main");
/** By key: the panel, and the data that it was last given. */
let panels = new Map();
let last = null;

function show(state) {
  const parts = [
    ...(state.monitor ? [["monitor", FleetPanel, state.monitor]] : []),
    ...state.servers.map((server) => [`server ${server.name}`, ServerPanel, server]),
    ...state.clients.map((client) => [`client ${client.name}`, ClientPanel, client]),
    ["numbers", NumbersPanel, state],
  ];
  const earlier = panels;
  panels = new Map(
    parts.map(([key, Panel, data]) => [key, { panel: earlier.get(key)?.panel ?? new Panel(data), data }]),
  );
  const nodes = [...panels.values()].map(({ panel }) => panel.node);
  if (nodes.length !== main.children.length || nodes.some((node, index) => node !== main.children[index])) {
    main.replaceChildren(...nodes);
  }
  const seconds = last ? state.uptime - last.uptime : 0;
  for (const [key, { panel, data }] of panels) {
    panel.update(data, earlier.get(key)?.data ?? data, performance.now() / 1000, seconds);
  }
  document.title = document.getElementById("title").textContent = state.title;
  document.getElementById("uptime").textContent = `up for ${age(state.uptime)} · tideweir ${state.version}`;
}

function showHealth(text, tone) {
  Object.assign(document.getElementById("health"), { textContent: text, className: `pill ${tone}` });
  main.classList.toggle("stale", tone === "down");
}

async function fetchState() {
  try {
    const response = await fetch(`state.json?map=${last?.monitor?.map.edition ?? ""}`, {
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    return await response.json();
  } catch {
    return null;
  }
}

async function refresh() {
  const state = await fetchState();
  // After a restart, counters and editions mean something else.
  const hasRestarted = state && last && state.uptime < last.uptime;
  if (!state) {
    showHealth("no answer", "down");
  } else if (!hasRestarted) {
    show(state);
    showHealth(...(state.ready ? ["ready", "up"] : ["not ready", "unknown"]));
  }
  last = hasRestarted ? null : state;
}

for (;;) {
  const pause = new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
  await refresh();
  await pause;
}
