// The entry point: signing in, and showing the page that the address names.

import { Failure, get } from "./api.js";
import { auditPage } from "./audit.js";
import { fill, h } from "./dom.js";
import { inboxPage, watchInbox } from "./inbox_page.js";
import { onKey } from "./keys.js";
import { poll } from "./polling.js";
import { runPage } from "./run_page.js";
import { runsPage } from "./runs_page.js";
import { keepToken, shareTokenWithTabs, takeTokenFromLink } from "./token.js";
import { empty } from "./widgets.js";

const main = document.querySelector("main");
let visit = new AbortController();

/** A page fills `main`, and keeps it up to date until `signal` aborts. */
async function navigate() {
  takeTokenFromLink();
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [path, search] = location.hash.slice(2).split("?");
  const [name, runId, tab] = (path || "runs").split("/");
  for (const link of document.querySelectorAll("#masthead nav a")) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  }
  fill(document.querySelector("#offline"));
  fill(main, h("p.empty.muted", "Loading…")).focus({ preventScroll: true });
  try {
    const context = { main, signal, query: new URLSearchParams(search) };
    await poll(signal, async () => (context.caller = await get("caller", signal)));
    if (signal.aborted) return;
    await Promise.all([watchInbox(signal), show(context, name, runId, tab)]);
  } catch (error) {
    if (signal.aborted) return;
    visit.abort();
    fill(main, error.status === 401 ? signIn() : failed(error));
    if (!(error instanceof Failure || error instanceof URIError)) throw error;
  }
}

function show(context, name, runId, tab) {
  if (name === "runs" && runId) return runPage(context, decodeURIComponent(runId), tab);
  if (name === "runs") return runsPage(context);
  if (name === "inbox") return inboxPage(context);
  if (name === "audit") return auditPage(context);
  throw new Failure(404, "There is no such page.");
}

function signIn() {
  const label = { "aria-label": "Token", placeholder: "Token" };
  const field = h("input", { type: "password", required: true, pattern: "[ -~]+", ...label });
  function onsubmit(event) {
    event.preventDefault();
    keepToken(field.value.trim());
    navigate();
  }
  return [
    empty("This needs a valid token", "Open the link that drover ui printed, or enter a token."),
    h("form.line.sign-in", { onsubmit }, field, h("button.primary", "Sign in")),
  ];
}

function failed(error) {
  return empty("This page cannot be shown", error.message, " ", h("a", { href: "#/" }, "All runs"));
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = localStorage.droverTheme =
    (dataset.theme ?? system) === "dark" ? "light" : "dark";
}

if (localStorage.droverTheme) document.documentElement.dataset.theme = localStorage.droverTheme;
document.querySelector("#theme").onclick = switchTheme;
document.querySelector("#help").onclick = () => document.querySelector("#keys").showModal();
addEventListener("keydown", onKey);
addEventListener("hashchange", navigate);
navigate();
shareTokenWithTabs(navigate);
