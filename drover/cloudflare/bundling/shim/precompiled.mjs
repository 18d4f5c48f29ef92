// workerd compiles no WebAssembly at run time, so whatever asks for that is answered from the bundle.
import { compiled } from "./contents.mjs";
import { fingerprint } from "./fingerprint.mjs";
import interpreter from "./pyodide.asm.wasm";

function find(bytes) {
  const found = compiled[fingerprint(bytes)];
  if (!found) throw new Error("This WebAssembly was not compiled into the bundle.");
  return found;
}

WebAssembly.Module = new Proxy(WebAssembly.Module, { construct: (_, [bytes]) => find(bytes) });
WebAssembly.compile = async (bytes) => find(bytes);
WebAssembly.instantiate = async (module, imports) => new WebAssembly.Instance(module, imports);
WebAssembly.instantiateStreaming = async (_, imports) => ({
  module: interpreter,
  instance: new WebAssembly.Instance(interpreter, imports),
});
