// Run by Node, as `prepare.mjs PYODIDE SOURCE OUT`, to do ahead of time what is slow or forbidden
// in workerd. OUT gets SOURCE's archive with bytecode, and the WebAssembly that loading it needs.
import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { fingerprint } from "./shim/fingerprint.mjs";

const [folder, source, out] = process.argv.slice(2);

function kept(bytes) {
  writeFileSync(`${out}/${fingerprint(bytes)}.wasm`, new Uint8Array(bytes));
  return bytes;
}

const { Module, compile } = WebAssembly;
WebAssembly.Module = new Proxy(Module, { construct: (_, [bytes]) => new Module(kept(bytes)) });
WebAssembly.compile = (bytes) => compile(kept(bytes));

const { loadPyodide } = await import(pathToFileURL(`${folder}/pyodide.mjs`));
const pyodide = await loadPyodide({ indexURL: folder });
pyodide.FS.writeFile("/source.zip", readFileSync(source));
try {
  pyodide.runPython(readFileSync(new URL("precompile.py", import.meta.url), "utf8"));
} catch (error) {
  console.error(error.message);
  process.exit(1);
}
writeFileSync(`${out}/archive.zip`, pyodide.FS.readFile("/archive.zip"));
