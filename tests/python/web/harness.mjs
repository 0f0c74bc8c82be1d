// Runs exports for javascript.py, in node and in a browser. Arrays travel as base64.

function toBase64({ buffer, byteOffset, byteLength }) {
  const bytes = new Uint8Array(buffer, byteOffset, byteLength);
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

function decode({ array, bytes, dims }) {
  const { buffer } = Uint8Array.from(atob(bytes), (letter) => letter.charCodeAt(0));
  return { data: new globalThis[array](buffer), dims };
}

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

const models = new Map();

/** A call without inputs ends the model. */
export async function call({ url, inputs }, options = {}) {
  try {
    if (!models.has(url)) models.set(url, await (await import(url)).load(options));
    const model = models.get(url);
    if (!inputs) return models.delete(url), await model.dispose(), {};
    const outputs = mapValues(await model.run(mapValues(inputs, decode)), (tensor, name) => {
      const { type } = model.outputs.find((output) => output.name === name);
      return { type, bytes: toBase64(tensor.data), dims: tensor.dims };
    });
    return { outputs: Object.entries(outputs) };
  } catch (error) {
    return { error: error.message };
  }
}

if (globalThis.process?.argv[2] === "serve") {
  const { createInterface } = await import("node:readline");
  for await (const line of createInterface(process.stdin))
    console.log(JSON.stringify(await call(JSON.parse(line))));
}
