// What all exports share: files and turns. `interfaceOf` and `openRunner` follow.

const countOf = (dims) => dims.reduce((count, extent) => count * extent, 1);
const bytesOf = (array) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

/** Each {} in the message stands for the next value. */
const failure = (message, next) => new Error(message.replaceAll("{}", () => next()));

async function* chunksOf(url) {
  if (url.protocol === "file:" && globalThis.process?.versions?.node) {
    const name = "node:fs";
    const files = await import(/* webpackIgnore: true */ /* @vite-ignore */ name);
    yield* files.createReadStream(url, { highWaterMark: 1 << 20 });
    return;
  }
  const response = await fetch(url);
  if (!response.ok) throw new Error(`cannot fetch ${url}: status ${response.status}`);
  const reader = response.body.getReader();
  for (let next; !(next = await reader.read()).done; ) yield next.value;
}

async function readCode() {
  const chunks = [];
  for await (const chunk of chunksOf(CODE)) chunks.push(chunk);
  return new Blob(chunks).arrayBuffer();
}

/** Hands each chunk of the weights to `write` with its offset, so that none is held twice. */
async function readWeights({ weights, onProgress }, write) {
  if (!WEIGHTS) return;
  const url = weights ? new URL(weights, globalThis.location?.href ?? WEIGHTS) : WEIGHTS;
  let loaded = 0;
  for await (const chunk of chunksOf(url)) {
    if ((loaded += chunk.length) > WEIGHT_BYTES) break;
    write(chunk, loaded - chunk.length);
    onProgress?.({ loaded, total: WEIGHT_BYTES });
  }
  if (loaded !== WEIGHT_BYTES)
    throw new Error(`${url} is not this model's weights, which have ${WEIGHT_BYTES} bytes`);
}

export async function load(options = {}) {
  if (typeof options !== "object" || options instanceof URL) throw new TypeError("load takes an object of options, such as {weights}");
  if (typeof (options.weights ?? "") !== "string" && !(options.weights instanceof URL))
    throw new TypeError("weights must be an address, as a string or a URL");
  let runner = await openRunner(options);
  let last = Promise.resolve();
  const inTurn = (work) => {
    const result = last.then(work);
    last = result.catch(() => {});
    return result;
  };
  const whileOpen = (work) =>
    inTurn(() => {
      if (!runner) throw new Error("the model has been disposed of");
      return work(runner);
    });
  const dispose = () =>
    inTurn(() => {
      runner?.dispose?.();
      runner = null;
    });
  return Object.assign(interfaceOf(whileOpen), { dispose });
}
