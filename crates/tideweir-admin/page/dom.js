// Everything is built from nodes, never from markup, so outside text stays text.

/** An element with these classes and children. A child that is a string becomes text. */
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

export const pill = (text, tone) => element("span", `pill ${tone}`, text);

/** The current value of one of the style sheet's colours. */
export const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** Clears a canvas, matches it to its size on the screen, and returns its context and that size. */
export function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return { context, width, height };
}

const MOST_ROWS = 100;

/** A card with a table. Each column is `[heading, item => text or node, class]`. */
export class Table {
  #columns;
  #body = element("tbody");
  #note = element("span", "faint");

  constructor(title, columns) {
    this.#columns = columns;
    const head = element(
      "thead",
      "",
      element("tr", "", ...columns.map(([name, , style]) => element("th", style, name))),
    );
    const table = element("div", "scroll", element("table", "", head, this.#body));
    this.node = element("div", "card", element("h3", "", title, this.#note), table);
  }

  show(items, note = "") {
    this.node.hidden = items.length === 0 && !note;
    const cut = items.length > MOST_ROWS ? `the first ${MOST_ROWS} of ${items.length.toLocaleString("en")}` : "";
    this.#note.textContent = [cut, note]
      .filter(Boolean)
      .map((part) => ` · ${part}`)
      .join("");
    const shown = items.slice(0, MOST_ROWS);
    while (this.#body.rows.length > shown.length) this.#body.deleteRow(-1);
    shown.forEach((item, index) => this.#fill(this.#body.rows[index] ?? this.#body.insertRow(), item));
  }

  /** Leaves unchanged cells alone, so that a selection in them survives. */
  #fill(row, item) {
    this.#columns.forEach(([, read, style], index) => {
      const cell = row.cells[index] ?? row.appendChild(element("td", style));
      const content = read(item);
      if (content !== cell.textContent) cell.replaceChildren(content);
    });
  }
}
