const ALIGNMENT = 64;
const PAGE_BYTES = 65536;

/** The module's memory, in blocks that have names and last from run to run. */
class Heap {
  #blocks = new Map();

  constructor(memory, start) {
    this.memory = memory;
    this.start = start;
  }

  /** A view does not outlive the next `reserve`. */
  bytes(start, length) {
    return new Uint8Array(this.memory.buffer, start >>> 0, length);
  }

  numbers(start, length) {
    return new BigInt64Array(this.memory.buffer, start >>> 0, length);
  }

  /** The address of a block of at least `size` bytes, with the content that it had. */
  reserve(name, size) {
    const old = this.#blocks.get(name);
    if (old && size >= 0 && size <= old.size) return old.start;
    const align = (address) => Math.ceil(address / ALIGNMENT) * ALIGNMENT;
    // A loop that stacks its results asks for a little more in each turn.
    const wanted = size + Math.floor((old?.size ?? 0) / 4) + 1;
    let start = align(this.start);
    for (const block of [...this.#blocks.values()].sort((a, b) => a.start - b.start)) {
      if (start + wanted <= block.start) break;
      if (block !== old) start = align(block.start + block.size);
    }
    try {
      if (size < 0) throw new RangeError("the size overflows");
      const lacking = start + wanted - this.memory.buffer.byteLength;
      if (lacking > 0) this.memory.grow(Math.ceil(lacking / PAGE_BYTES));
    } catch (cause) {
      throw new Error(`out of memory: this run needs a block of ${size} bytes`, { cause });
    }
    if (old) this.bytes(0).copyWithin(start, old.start, old.start + old.size);
    this.#blocks.set(name, { start, size: wanted });
    return start;
  }
}

async function openRunner(options) {
  let outputs, error;
  // An exception must not pass through compiled code, which would never unwind its stack.
  const guarded = (work) => (_context, first, second) => {
    try {
      return work(first, second);
    } catch (thrown) {
      error = thrown;
      return 0;
    }
  };
  const host = {
    reserve: guarded((region, size) => heap.reserve(`region ${region}`, Number(size))),
    output: guarded((index, extents) => {
      const declared = OUTPUTS[index];
      const dims = Array.from(heap.numbers(extents, declared.dims.length), Number);
      const size = countOf(dims) * globalThis[declared.array].BYTES_PER_ELEMENT;
      outputs[index] = { dims, size, start: heap.reserve(`output ${index}`, size) };
      return outputs[index].start;
    }),
    report: guarded((text, values) => {
      const rest = heap.bytes(text);
      const message = new TextDecoder().decode(rest.subarray(0, rest.indexOf(0)));
      throw failure(message, () => heap.numbers((values += 8) - 8, 1)[0]);
    }),
  };
  const { exports } = (await WebAssembly.instantiate(await readCode(), { host })).instance;
  const heap = new Heap(exports.memory, exports.__heap_base.value);
  const weights = heap.reserve("weights", WEIGHT_BYTES);
  await readWeights(options, (chunk, offset) => heap.bytes(weights + offset).set(chunk));

  function run(inputs) {
    // Each input is two addresses of 64 bits: of its data, and of its extents.
    const addresses = inputs.flatMap(({ data, dims }, at) => {
      const start = heap.reserve(`input ${at}`, data.byteLength);
      heap.bytes(start).set(bytesOf(data));
      const extents = heap.reserve(`extents ${at}`, 8 * dims.length);
      heap.numbers(extents, dims.length).set(dims.map(BigInt));
      return [start, extents];
    });
    const table = heap.reserve("inputs", 8 * addresses.length);
    heap.numbers(table, addresses.length).set(addresses.map(BigInt));
    outputs = [];
    if (exports.call(table, weights) !== 0) throw error;
    inputs.forEach(({ data }, at) => {
      if (INPUTS[at].written) bytesOf(data).set(heap.bytes(addresses[2 * at], data.byteLength));
    });
    return outputs.map(({ dims, size, start }) => ({
      dims,
      buffer: heap.bytes(start, size).slice().buffer,
    }));
  }
  return { run };
}
