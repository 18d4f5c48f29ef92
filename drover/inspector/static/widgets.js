// Small parts that several pages share.

import { fill, h, refill } from "./dom.js";
import { ago, count, moment } from "./format.js";

const LABELS = { approval: "needs approval", unknown_outcome: "unknown outcome" };
const EXCERPT_CHARS = 4000;

export const runPath = (runId, tab = "transcript") => `#/runs/${encodeURIComponent(runId)}/${tab}`;
export const badge = (state) => h("span.badge", { "data-state": state }, LABELS[state] ?? state);
export const when = (time) => h("time", { title: moment(time) }, ago(time));
export const empty = (title, ...hint) => h("div.empty", h("h2", title), h("p", hint));

export function table(headings, rows) {
  const head = h(
    "tr",
    headings.map((heading) => h("th", { scope: "col" }, heading)),
  );
  return h("div.card.scrolls", h("table", h("thead", head), h("tbody", rows)));
}

export function facts(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => value != null);
  return h(
    "dl.facts",
    given.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

/** The start of a long text, and the rest on request. */
export function excerpt(selector, text) {
  if (text.length <= EXCERPT_CHARS) return h(selector, text);
  const onclick = () => fill(element, text);
  const more = h("button.more", { onclick }, `Show all ${count(text.length)} characters`);
  const element = h(selector, text.slice(0, EXCERPT_CHARS), "…", more);
  return element;
}

let toastTimer;

export function toast(message) {
  const element = fill(document.querySelector("#toast"), message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), 10_000);
}

/** Shows a growing list a part at a time. It stays with the end until someone pages back. */
export class Pager {
  element = h("div.pager", { hidden: true });
  #size;
  #onMove;
  #first = null;

  constructor(size, onMove) {
    this.#size = size;
    this.#onMove = onMove;
  }

  partOf(items) {
    const last = Math.max(items.length - this.#size, 0);
    const first = this.#first ?? last;
    const part = items.slice(first, first + this.#size);
    const button = (label, key, to) => {
      const onclick = () => {
        this.#first = to < last ? Math.max(to, 0) : null;
        this.#onMove();
      };
      const disabled = to < first ? first === 0 : to === first || first === last;
      return h("button", { onclick, disabled, "data-key": key }, label);
    };
    this.element.hidden = last === 0;
    refill(
      this.element,
      h(
        "span",
        `Steps ${count(first + 1)}–${count(first + part.length)} of ${count(items.length)}`,
      ),
      button("First", "{", 0),
      button("Earlier", "[", first - this.#size),
      button("Later", "]", first + this.#size),
      button("Latest", "}", last),
    );
    return part;
  }
}
