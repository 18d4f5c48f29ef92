// A list that the host gives a page at a time, newest first.

import { get } from "./api.js";
import { h, refill } from "./dom.js";
import { json } from "./format.js";
import { poll, refresh } from "./polling.js";

const PAGE_SIZE = 50;

export class Listing {
  /** The buttons that turn the page. */
  pager = h("div.pager");
  #path;
  #query;
  #cursors = [];

  constructor(path, query) {
    this.#path = path;
    this.#query = new URLSearchParams(query);
  }

  filter(query) {
    this.#query = new URLSearchParams(query);
    this.#turnTo([]);
  }

  /** Calls `draw` with the page whenever that changes, and once a minute for the sake of ages. */
  watch(signal, draw) {
    let drawn;
    return poll(signal, async () => {
      const url = this.#url();
      const page = await get(url, signal);
      const state = json([url, page, Math.floor(Date.now() / 60_000)]);
      if (url !== this.#url() || state === drawn) return;
      drawn = state;
      draw(page);
      this.#drawPager(page.cursor);
    });
  }

  #url() {
    const query = new URLSearchParams([...this.#query, ["limit", PAGE_SIZE]]);
    if (this.#cursors.length) query.set("cursor", this.#cursors.at(-1));
    return `${this.#path}?${query}`;
  }

  #drawPager(next) {
    const cursors = this.#cursors;
    const button = (label, key, disabled, to) =>
      h("button", { "data-key": key, disabled, onclick: () => this.#turnTo(to) }, label);
    this.pager.hidden = !cursors.length && next === null;
    refill(
      this.pager,
      h("span", `Page ${cursors.length + 1}`),
      button("Newer", "[", !cursors.length, cursors.slice(0, -1)),
      button("Older", "]", next === null, [...cursors, next]),
    );
  }

  #turnTo(cursors) {
    this.#cursors = cursors;
    scrollTo(0, 0);
    refresh();
  }
}
