// Names a piece of WebAssembly by its length and FNV-1a hash. It only tells a few dozen apart.
export function fingerprint(source) {
  const bytes = ArrayBuffer.isView(source) ? source : new Uint8Array(source);
  let hash = 0x811c9dc5;
  for (let i = 0; i < bytes.length; i++) hash = Math.imul(hash ^ bytes[i], 0x01000193);
  return `${bytes.length}-${(hash >>> 0).toString(16)}`;
}
