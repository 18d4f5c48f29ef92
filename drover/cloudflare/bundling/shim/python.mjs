// Starts Python. Pyodide expects to download its standard library, which is in the bundle.
import "./precompiled.mjs";
import { archives, program, stdlib, target } from "./contents.mjs";
import { DynamicWorker, hasLoader } from "./dynamic.mjs";
import { Pump } from "./pump.mjs";
import createPyodideModule from "./pyodide.asm.mjs";
import { loadPyodide } from "./pyodide.mjs";

const INDEX = "bundle://pyodide/";

// It waits on no I/O, so it cannot be left half done by a request that is cancelled.
async function load() {
  const network = globalThis.fetch;
  globalThis.location = INDEX;
  globalThis.fetch = async () => ({ ok: true, arrayBuffer: async () => stdlib });
  try {
    return await loadPyodide({
      createPyodideModule,
      indexURL: INDEX,
      lockFileContents: { info: { abi_version: "2026_0" }, packages: {} },
      enableRunUntilComplete: false,
    });
  } finally {
    globalThis.fetch = network;
    delete globalThis.location;
  }
}

async function start(env) {
  const pyodide = await load();
  pyodide._api.on_fatal = startAfresh;
  pyodide.registerJsModule("drover_shim", { DynamicWorker, hasLoader });
  for (const archive of archives) pyodide.unpackArchive(archive, "zip", { extractDir: "/app" });
  pyodide.runPython("import os, sys; os.chdir('/app'); sys.path[0] = '/app'");
  return pyodide.pyimport("drover.cloudflare.platform.entry").Isolate(target, program, env);
}

let started;

// An overflow of the native stack, say, leaves the interpreter unusable. That counts as a crash of
// every context, and the next event gets a new interpreter.
function startAfresh() {
  started = undefined;
  Pump.abandonAll();
}

// On the first event, since workerd gives no randomness before one.
export const isolate = (env) =>
  (started ??= start(env).catch((error) => {
    console.error(`drover cannot start: ${error.message}`);
    throw new Error("drover cannot start. See workerd's output.");
  }));
