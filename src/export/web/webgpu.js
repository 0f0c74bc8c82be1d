const roundUp = (size, multiple) => Math.ceil(size / multiple) * multiple;

// GPUBufferUsage and the like are no globals in node.
const MAP_READ = 1;
const COPY_SOURCE = 4;
const COPY_TARGET = 8;
const UNIFORM = 64;
const STORAGE = 128;
const COMPUTE_STAGE = 4;

async function requestDevice() {
  const adapter = await globalThis.navigator?.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("there is no WebGPU here. An export for 'wasm' runs without it");
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  return adapter.requestDevice({ requiredLimits: { maxBufferSize, maxStorageBufferBindingSize } });
}

/** A device's commands, which are sent together once something needs their results. */
class Commands {
  #encoder = null;
  #pass = null;
  #spent = [];
  /** Counts the submissions. */
  batch = 0;

  constructor(device) {
    this.device = device;
  }

  allocate(bytes, options = {}) {
    const size = roundUp(Math.max(bytes, 1), 16);
    const { maxBufferSize, maxStorageBufferBindingSize } = this.device.limits;
    const most = Math.min(maxBufferSize, maxStorageBufferBindingSize);
    if (size > most) throw new Error(`an array needs ${bytes} bytes, but this GPU allows ${most}`);
    return this.device.createBuffer({ size, usage: STORAGE | COPY_SOURCE | COPY_TARGET, ...options });
  }

  /** The commands so far may still use it. */
  release(buffer) {
    this.#spent.push(buffer);
  }

  #outsidePass() {
    this.#pass?.end();
    this.#pass = null;
    return (this.#encoder ??= this.device.createCommandEncoder());
  }

  /** This takes effect before the commands that are still to be submitted. */
  write(buffer, offset, bytes) {
    const whole = bytes.length - (bytes.length % 4);
    this.device.queue.writeBuffer(buffer, offset, bytes, 0, whole);
    if (whole === bytes.length) return;
    const tail = Uint8Array.from({ length: 4 }, (_, at) => bytes[whole + at]);
    this.device.queue.writeBuffer(buffer, offset + whole, tail);
  }

  async read(buffer, offset, size) {
    const skipped = offset % 4;
    const staging = this.allocate(skipped + size, { usage: MAP_READ | COPY_TARGET });
    this.#outsidePass().copyBufferToBuffer(buffer, offset - skipped, staging, 0, roundUp(skipped + size, 4));
    this.submit();
    await staging.mapAsync(MAP_READ);
    const bytes = new Uint8Array(staging.getMappedRange(), skipped, size).slice();
    staging.destroy();
    return bytes;
  }

  /** WebGPU copies whole words only, so anything else goes through the host. */
  async copy(source, start, target, offset, size) {
    if ((start | offset | size) % 4 === 0)
      return this.#outsidePass().copyBufferToBuffer(source, start, target, offset, size);
    const skipped = offset % 4;
    const words = await this.read(target, offset - skipped, roundUp(skipped + size, 4));
    words.set(await this.read(source, start, size), skipped);
    this.write(target, offset - skipped, words);
  }

  dispatch(pipeline, group, blocks) {
    const pass = this.#pass ?? this.#outsidePass().beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, group);
    pass.dispatchWorkgroups(...blocks);
    this.#pass = pass;
  }

  submit() {
    this.device.queue.submit([this.#outsidePass().finish()]);
    this.#encoder = null;
    this.batch += 1;
    for (const buffer of this.#spent.splice(0)) buffer.destroy();
  }

  /** WebGPU reports most errors aside, and goes on with wrong values. */
  async checked(work) {
    const kinds = ["validation", "out-of-memory", "internal"];
    for (const kind of kinds) this.device.pushErrorScope(kind);
    const [outcome] = await Promise.allSettled([work()]);
    this.submit();
    const errors = await Promise.all(kinds.map(() => this.device.popErrorScope()));
    const error = errors.find(Boolean);
    if (error) throw new Error(`WebGPU failed: ${error.message}`);
    if (outcome.status === "rejected") throw outcome.reason;
    return outcome.value;
  }
}

async function compileKernels(device) {
  const module = device.createShaderModule({ code: new TextDecoder().decode(await readCode()) });
  const compile = async ({ name, bindings, scalars }) => {
    const types = bindings.map(({ written }) => (written ? "storage" : "read-only-storage"));
    if (scalars.length > 0) types.push("uniform");
    const entries = types.map((type, binding) => ({ binding, visibility: COMPUTE_STAGE, buffer: { type } }));
    const layout = device.createBindGroupLayout({ entries });
    const pipeline = await device.createComputePipelineAsync({
      layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
      compute: { module, entryPoint: name },
    });
    return { layout, pipeline };
  };
  return Promise.all(KERNELS.map(compile));
}

/** Follows STEPS. Weights and working memory stay on the device from run to run. */
class Runner {
  sizes = new Map();
  #tensors = new Map();
  /** Each has a `buffer`, and an input has its bytes on the `host` too. */
  #storages = new Map();
  /** What each launch was last bound to. */
  #bound = new Map();
  /** The elements that formulas have read since the last launch. */
  #loaded = new Map();

  constructor(device, ownsDevice) {
    this.commands = new Commands(device);
    this.ownsDevice = ownsDevice;
  }

  async open(options) {
    const weights = STEPS.filter((step) => "weights" in step).map((step) => {
      const size = countOf(step.shape.map(Number)) * ARRAYS[step.type].BYTES_PER_ELEMENT;
      const buffer = this.commands.allocate(size, { mappedAtCreation: true });
      this.#storages.set(step, { buffer });
      return { buffer, size, start: Number(step.weights), view: new Uint8Array(buffer.getMappedRange()) };
    });
    const write = (chunk, offset) => {
      for (const { size, start, view } of weights) {
        const first = Math.max(start, offset);
        const end = Math.min(start + size, offset + chunk.length);
        if (first < end) view.set(chunk.subarray(first - offset, end - offset), first - start);
      }
    };
    [this.kernels] = await Promise.all([compileKernels(this.commands.device), readWeights(options, write)]);
    for (const { buffer } of weights) buffer.unmap();
  }

  run(inputs) {
    return this.commands.checked(async () => {
      this.inputs = inputs;
      this.outputs = [];
      this.#loaded.clear();
      await this.#follow(STEPS);
      const fetch = ({ storage, offset, size }) => this.commands.read(storage.buffer, offset, size);
      for (const [at, { data }] of inputs.entries()) {
        const whole = { storage: this.#storages.get(`input ${at}`), offset: 0, size: data?.byteLength };
        if (data && INPUTS[at].written) bytesOf(data).set(await fetch(whole));
      }
      const results = await Promise.all(this.outputs.map(fetch));
      return results.map(({ buffer }, at) => ({ buffer, dims: this.outputs[at].dims }));
    });
  }

  dropStates() {
    for (const [key, { buffer }] of this.#storages) {
      if (`${key}`.startsWith("state") && this.#storages.delete(key)) buffer?.destroy();
    }
  }

  dispose() {
    for (const { buffer } of this.#storages.values()) buffer?.destroy();
    for (const { uniform } of this.#bound.values()) uniform?.destroy();
    if (this.ownsDevice) this.commands.device.destroy();
  }

  /** If the element must come from the device, this throws a promise to wait for. */
  load(name, index) {
    const { storage, offset, type } = this.#tensors.get(name);
    const size = ARRAYS[type].BYTES_PER_ELEMENT;
    const start = offset + index * size;
    const key = `${start} ${name}`;
    const bytes = storage.host?.subarray(start, start + size) ?? this.#loaded.get(key);
    if (bytes) return fromBytes(type, bytes);
    throw this.commands.read(storage.buffer, start, size).then((read) => this.#loaded.set(key, read));
  }

  async #values(formulas) {
    for (;;) {
      try {
        return formulas.map((formula) => evaluate(formula, this));
      } catch (thrown) {
        if (!(thrown instanceof Promise)) throw thrown;
        await thrown;
      }
    }
  }

  async #numbers(formulas) {
    return (await this.#values(formulas)).map(Number);
  }

  async #reserve(key, size, keepsContent = false) {
    const storage = this.#storages.get(key) ?? {};
    this.#storages.set(key, storage);
    const old = storage.buffer;
    if (old && size <= old.size) return storage;
    storage.buffer = this.commands.allocate(size);
    if (old && keepsContent) await this.commands.copy(old, 0, storage.buffer, 0, old.size);
    if (old) this.commands.release(old);
    return storage;
  }

  async #place(step) {
    const { type } = step;
    // An input without data is a state. It starts as zeros, and stays here as it grows.
    if ("input" in step && !this.inputs[step.input].data) {
      const size = countOf(this.inputs[step.input].dims) * ARRAYS[type].BYTES_PER_ELEMENT;
      return { storage: await this.#reserve(`state ${step.input}`, size, true), type, offset: 0, size };
    }
    if ("input" in step) {
      const bytes = bytesOf(this.inputs[step.input].data);
      const storage = await this.#reserve(`input ${step.input}`, bytes.length);
      storage.host = INPUTS[step.input].written ? null : bytes;
      this.commands.write(storage.buffer, 0, bytes);
      return { storage, type, offset: 0, size: bytes.length };
    }
    const [offset, buffer, ...dims] = await this.#numbers([step.offset ?? 0n, step.buffer ?? 0n, ...step.shape]);
    const tensor = { type, offset, dims, size: countOf(dims) * ARRAYS[type].BYTES_PER_ELEMENT };
    if (!("output" in step))
      return { ...tensor, storage: this.#storages.get("weights" in step ? step : `buffer ${buffer}`) };
    tensor.storage = await this.#reserve(`output ${step.output}`, tensor.size);
    return (this.outputs[step.output] = tensor);
  }

  /** A launch keeps its bind group and its sizes for as long as they hold. */
  #bind(step, buffers, scalars) {
    const { device } = this.commands;
    const declared = KERNELS[step.kernel].scalars;
    const bound = this.#bound.get(step) ?? { buffers: [], scalars: [] };
    this.#bound.set(step, bound);
    if (scalars.some((value, at) => value !== bound.scalars[at])) {
      const bytes = new Uint8Array(declared.at(-1).offset + 8);
      declared.forEach(({ type, offset }, at) => bytes.set(toBytes(type, scalars[at]), offset));
      bound.uniform ??= this.commands.allocate(bytes.length, { usage: UNIFORM | COPY_TARGET });
      if (bound.batch === this.commands.batch) this.commands.submit();
      this.commands.write(bound.uniform, 0, bytes);
    }
    if (buffers.some((buffer, at) => buffer !== bound.buffers[at])) {
      const all = bound.uniform ? [...buffers, bound.uniform] : buffers;
      const entries = all.map((buffer, binding) => ({ binding, resource: { buffer } }));
      bound.group = device.createBindGroup({ layout: this.kernels[step.kernel].layout, entries });
    }
    return Object.assign(bound, { buffers, scalars, batch: this.commands.batch }).group;
  }

  async #launch(step) {
    const { commands } = this;
    const blocks = await this.#numbers(step.blocks);
    if (Math.min(...blocks) <= 0) return;
    const scalars = await this.#values(step.scalars);
    // A binding cannot start just anywhere, so a tensor that a loop stacks goes through a copy.
    const tensors = step.tensors.map((name) => this.#tensors.get(name));
    const buffers = tensors.map(({ storage, offset, size }) => (offset ? commands.allocate(size) : storage.buffer));
    const copied = tensors.flatMap((tensor, at) => (tensor.offset ? [[tensor, buffers[at]]] : []));
    for (const [{ storage, offset, size }, copy] of copied) await commands.copy(storage.buffer, offset, copy, 0, size);
    commands.dispatch(this.kernels[step.kernel].pipeline, this.#bind(step, buffers, scalars), blocks);
    for (const [{ storage, offset, size }, copy] of copied) {
      await commands.copy(copy, 0, storage.buffer, offset, size);
      commands.release(copy);
    }
    this.#loaded.clear();
  }

  async #assign(step) {
    const values = await this.#values(Object.values(step.sizes));
    const tensors = Object.values(step.tensors).map((name) => this.#tensors.get(name));
    Object.keys(step.sizes).forEach((name, at) => this.sizes.set(name, values[at]));
    Object.keys(step.tensors).forEach((name, at) => this.#tensors.set(name, tensors[at]));
    this.#loaded.clear();
  }

  async #follow(steps) {
    const holds = async (step) => (await this.#values([step.condition]))[0];
    for (const step of steps) {
      switch (step.do) {
        case "extent":
          this.sizes.set(step.name, BigInt(this.inputs[step.input].dims[step.axis]));
          break;
        case "size":
          this.sizes.set(step.name, ...(await this.#values([step.value])));
          break;
        case "check": {
          if (await holds(step)) break;
          const values = await this.#values(step.values);
          throw failure(step.message, () => values.shift());
        }
        case "reserve": {
          const [buffer, bytes] = await this.#numbers([step.buffer, step.bytes]);
          await this.#reserve(`buffer ${buffer}`, bytes, true);
          break;
        }
        case "place":
          this.#tensors.set(step.tensor, await this.#place(step));
          break;
        case "launch":
          await this.#launch(step);
          break;
        case "assign":
          await this.#assign(step);
          break;
        case "if":
          await this.#follow((await holds(step)) ? step.body : step.else);
          break;
        case "while":
          while (await holds(step)) await this.#follow(step.body);
      }
    }
  }
}

async function openRunner(options) {
  const runner = new Runner(options.device ?? (await requestDevice()), !options.device);
  try {
    await runner.commands.checked(() => runner.open(options));
  } catch (error) {
    runner.dispose();
    throw error;
  }
  return runner;
}
