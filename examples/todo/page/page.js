// Drawing the list, and turning clicks and keys into edits.

import { ask, follow, signIn } from "./host.js";

const $ = (selector, within = document) => within.querySelector(selector);

let items = [];
let isLive = false;
const rows = new Map();

// A new link pasted into an open tab changes only what follows the #.
addEventListener("hashchange", () => location.reload());

onSubmit($("#add"), (text) => edit([...items, { id: crypto.randomUUID(), text, done: false }]));

onSubmit($("#ask"), (text) => {
  const show = (answer) => ($("#answer").textContent = answer);
  show("Working…");
  ask(text).then(show, (error) => show(`That failed: ${error.message}`));
  return true;
});

await signIn();
const write = follow({
  onList(list) {
    if (!isLive) $("#problem").textContent = "";
    showConnection(true, "Live");
    draw(list.items);
  },
  onRefusal(reason) {
    $("#problem").textContent = `Not saved: ${reason}`;
  },
  onLost() {
    showConnection(false, "Reconnecting…");
  },
  onSignedOut() {
    showConnection(false, "Signed out");
    $("#problem").textContent = "To sign in, open the link that the server printed.";
    draw([]);
    for (const section of document.querySelectorAll("section")) section.hidden = true;
  },
});

/** A write replaces the whole list, so none is made from a copy that may be stale. */
function edit(next) {
  $("#problem").textContent = isLive ? "" : "Not saved: the host is out of reach.";
  if (isLive) write({ items: next });
  draw(isLive ? next : items);
  return isLive;
}

/** Rows stay in place, so another's edit does not take the keyboard's focus away. */
function draw(next) {
  items = next;
  for (const [id, row] of rows) {
    if (items.some((item) => item.id === id)) continue;
    if (row.contains(document.activeElement)) {
      $("input", row.nextElementSibling ?? row.previousElementSibling ?? $("#add")).focus();
    }
    row.remove();
    rows.delete(id);
  }
  items.forEach(({ id, text, done }, index) => {
    const row = rows.get(id) ?? createRow(id);
    $("input", row).checked = done;
    $("span", row).textContent = text;
    $("button", row).ariaLabel = `Remove ${text}`;
    const there = $("#items").children[index] ?? null;
    if (there !== row) $("#items").insertBefore(row, there);
  });
  const left = items.filter((item) => !item.done).length;
  $("#count").textContent = items.length ? `${left} of ${items.length} left` : "Nothing to do yet.";
}

function createRow(id) {
  const row = $("li", $("#row").content).cloneNode(true);
  $("input", row).onchange = ({ target }) =>
    edit(items.map((item) => (item.id === id ? { ...item, done: target.checked } : item)));
  $("button", row).onclick = () => edit(items.filter((item) => item.id !== id));
  rows.set(id, row);
  return row;
}

function showConnection(live, label) {
  isLive = live;
  document.body.classList.toggle("live", live);
  if ($("#connection").textContent !== label) $("#connection").textContent = label;
}

/** The field keeps its text unless `take` returns true. */
function onSubmit(form, take) {
  form.onsubmit = (event) => {
    event.preventDefault();
    const text = form.elements.text.value.trim();
    if (text && take(text)) form.reset();
  };
}
