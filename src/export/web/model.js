// What both kinds of export share: files, arguments and turns. `openRunner` follows.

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

function fromList({ name, type, array }, list) {
  const convert = (value) => {
    if (!["number", "bigint", "boolean"].includes(typeof value)) return refuse(value);
    if (!array.startsWith("Big")) return Number(value);
    return typeof value !== "number" || Number.isInteger(value) ? BigInt(value) : refuse(value);
  };
  const refuse = (value) => {
    throw new TypeError(`input '${name}' is ${type}, which cannot hold ${JSON.stringify(`${value}`)}`);
  };
  const data = globalThis[array].from(list, convert);
  const isLost = (value, at) => value != data[at] || (type === "bool" && data[at] > 1);
  const lost = array.startsWith("Float") ? -1 : list.findIndex(isLost);
  return lost < 0 ? data : refuse(list[lost]);
}

function checkInput(declared, given) {
  const { name, type, array } = declared;
  const shape = `[${declared.dims.join(", ")}]`;
  if (!given?.data || !Array.isArray(given.dims))
    throw new TypeError(`input '${name}' must be {data, dims}, with ${type} of shape ${shape}`);
  const { dims } = given;
  const isExtent = (extent) => Number.isSafeInteger(extent) && extent >= 0;
  if (dims.length !== declared.dims.length || !dims.every(isExtent))
    throw new TypeError(`input '${name}' must have shape ${shape}, but has [${dims.join(", ")}]`);
  // A narrow float comes as its bits, which a list of numbers would be mistaken for.
  const takesList = array.startsWith("Float") || !type.includes("float");
  const data = takesList && Array.isArray(given.data) ? fromList(declared, given.data) : given.data;
  const kind = data[Symbol.toStringTag] ?? data.constructor.name;
  const alike = { uint8: "Uint8ClampedArray", float16: "Float16Array" }[type];
  if (kind !== array && kind !== alike)
    throw new TypeError(`input '${name}' is ${type}, so its data must be a ${array}, not ${kind}`);
  if (data.length !== countOf(dims))
    throw new TypeError(`input '${name}' has ${data.length} elements, but its dims need ${countOf(dims)}`);
  return { data, dims };
}

async function runWith(runner, given) {
  const names = INPUTS.map((input) => input.name);
  const unknown = Object.keys(given ?? {}).find((name) => !names.includes(name));
  if (unknown !== undefined)
    throw new TypeError(`the model has no input named '${unknown}'. Its inputs are: ${names.join(", ")}`);
  const inputs = INPUTS.map((input) => checkInput(input, given?.[input.name]));
  // A runner writes a kernel's results into its arguments, and gives each output as bytes.
  const outputs = (await runner.run(inputs)).map(({ buffer, dims }, at) => {
    return [OUTPUTS[at].name, { data: new globalThis[OUTPUTS[at].array](buffer), dims }];
  });
  const written = INPUTS.flatMap((input, at) => (input.written ? [[input.name, inputs[at]]] : []));
  return Object.fromEntries([...outputs, ...written]);
}

export async function load(options = {}) {
  let runner = await openRunner(options);
  let last = Promise.resolve();
  const inTurn = (work) => {
    const result = last.then(work);
    last = result.catch(() => {});
    return result;
  };
  const describe = ({ name, type, dims }) => ({ name, type, dims: [...dims] });
  return {
    inputs: INPUTS.map(describe),
    outputs: [...OUTPUTS, ...INPUTS.filter((input) => input.written)].map(describe),
    run: (inputs) =>
      inTurn(() => {
        if (!runner) throw new Error("the model has been disposed of");
        return runWith(runner, inputs);
      }),
    dispose: () =>
      inTurn(() => {
        runner?.dispose?.();
        runner = null;
      }),
  };
}
