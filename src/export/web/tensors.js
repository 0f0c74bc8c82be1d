// The interface of a model or a kernel: its arguments and its results.

const RESULTS = [...OUTPUTS, ...INPUTS.filter((input) => input.written)];

function fromList({ name, type, array }, list) {
  const convert = (value) => {
    if (Array.isArray(value)) throw new TypeError(`the data of input '${name}' must be a flat list`);
    if (!["number", "bigint", "boolean"].includes(typeof value)) return refuse(value);
    if (!array.startsWith("Big")) return Number(value);
    return typeof value !== "number" || Number.isInteger(value) ? BigInt(value) : refuse(value);
  };
  const refuse = (value) => {
    throw new TypeError(`input '${name}' is ${type}, which cannot hold ${JSON.stringify(`${value}`)}`);
  };
  const data = globalThis[array].from(list, convert);
  const [least, most] = { bool: [0, 1], int4: [-8, 7], uint4: [0, 15] }[type] ?? [-Infinity, Infinity];
  const isLost = (value, at) => value != data[at] || value < least || value > most;
  const lost = array.startsWith("Float") ? -1 : list.findIndex(isLost);
  return lost < 0 ? data : refuse(list[lost]);
}

function checkInput(declared, given) {
  const { name, type, array } = declared;
  const shape = `[${declared.dims.join(", ")}]`;
  if (given === undefined) throw new TypeError(`input '${name}' is missing. It is ${type} of shape ${shape}`);
  if (!given?.data || !Array.isArray(given.dims))
    throw new TypeError(`input '${name}' must be {data, dims}, with its dims in a plain array`);
  const { dims } = given;
  const isExtent = (extent) => Number.isSafeInteger(extent) && extent >= 0;
  if (!dims.every(isExtent))
    throw new TypeError(`the dims of input '${name}' must be whole numbers from 0 up, and no BigInts`);
  if (dims.length !== declared.dims.length)
    throw new TypeError(`input '${name}' must have shape ${shape}, but has [${dims.join(", ")}]`);
  // A narrow float comes as its bits, which a list of numbers would be mistaken for.
  const takesList = array.startsWith("Float") || !type.includes("float");
  const data = takesList && Array.isArray(given.data) ? fromList(declared, given.data) : given.data;
  const kind = data[Symbol.toStringTag] ?? data.constructor.name;
  const alike = { uint8: "Uint8ClampedArray", float16: "Float16Array" }[type];
  if (kind !== array && kind !== alike)
    throw new TypeError(`input '${name}' is ${type}, so its data must be of the class ${array}, not ${kind}`);
  if (data.length !== countOf(dims))
    throw new TypeError(`input '${name}' has ${data.length} elements, but its dims need ${countOf(dims)}`);
  return { data, dims };
}

function refuseOverlaps(inputs) {
  const end = (array) => array.byteOffset + array.byteLength;
  const overlap = (a, b) => a.buffer === b.buffer && Math.max(a.byteOffset, b.byteOffset) < Math.min(end(a), end(b));
  INPUTS.forEach(({ name, written }, at) => {
    const other = written ? inputs.findIndex(({ data }, own) => own !== at && overlap(data, inputs[at].data)) : -1;
    if (other >= 0) throw new TypeError(`the output '${name}' overlaps '${INPUTS[other].name}' in memory`);
  });
}

async function runWith(runner, given) {
  const names = INPUTS.map((input) => input.name);
  const unknown = Object.keys(given ?? {}).find((name) => !names.includes(name));
  if (unknown !== undefined)
    throw new TypeError(`the model has no input named '${unknown}'. Its inputs are: ${names.join(", ")}`);
  const inputs = INPUTS.map((input) => checkInput(input, given?.[input.name]));
  refuseOverlaps(inputs);
  // A runner writes a kernel's results into its arguments, and gives each output as bytes.
  const outputs = (await runner.run(inputs)).map(({ buffer, dims }, at) => {
    return [OUTPUTS[at].name, { data: new globalThis[OUTPUTS[at].array](buffer), dims }];
  });
  const written = INPUTS.flatMap((input, at) => (input.written ? [[input.name, inputs[at]]] : []));
  const results = Object.fromEntries([...outputs, ...written]);
  // Compiled code writes the low half of a byte alone.
  for (const { name, type } of RESULTS) {
    if (type === "int4") results[name].data.forEach((code, at, all) => (all[at] = (code << 28) >> 28));
  }
  return results;
}

function interfaceOf(inTurn) {
  const describe = ({ name, type, dims }) => ({ name, type, dims: [...dims] });
  return {
    inputs: INPUTS.map(describe),
    outputs: RESULTS.map(describe),
    run: (inputs) => inTurn((runner) => runWith(runner, inputs)),
  };
}
