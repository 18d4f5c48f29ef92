// Making elements. A string only ever becomes a text node, so nothing stored can be markup.

// Controls, and characters that hide or reorder text: an approver must see what is really there.
const UNSEEN =
  /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;

const codeOf = (character) => character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
const legible = (text) => text.replace(UNSEEN, (character) => `⟨U+${codeOf(character)}⟩`);
const isGiven = (value) => value !== null && value !== undefined && value !== false;

/** Replaces what `parent` holds. Lists are flattened, and null and false are left out. */
export function fill(parent, ...children) {
  const given = children.flat(Infinity).filter((child) => isGiven(child) && child !== "");
  parent.replaceChildren(...given.map((it) => (it instanceof Node ? it : legible(String(it)))));
  return parent;
}

/** Like `fill`, but keeps the keyboard's place if the same control is there afterwards. */
export function refill(parent, ...children) {
  const nameOf = (control) => control.getAttribute("href") ?? control.textContent;
  const name = parent.contains(document.activeElement) && nameOf(document.activeElement);
  fill(parent, ...children);
  if (!name) return;
  const controls = [...parent.querySelectorAll("a, button")];
  controls.find((control) => nameOf(control) === name)?.focus({ preventScroll: true });
}

/** Makes `nodes` the children of `parent`. Those already there keep their focus and selection. */
export function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  nodes.forEach((node, index) => {
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
  });
}

/** `h("a.row", {href, onclick}, "text")`. The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style")
      Object.assign(element.style, value); // The CSP bars the attribute.
    else if (isGiven(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, rest);
}
