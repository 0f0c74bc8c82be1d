// The formulas of a plan. An integer or a bool is a BigInt, and a float is a number.

const ARRAYS = {
  bool: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
};

const wrap = (value) => (typeof value === "bigint" ? BigInt.asIntN(64, value) : value);
const truncDiv = (a, b) => (b ? a / b : 0n);
const floorDiv = (a, b) => truncDiv(a, b) - BigInt(b !== 0n && a % b !== 0n && a < 0n !== b < 0n);
const roundToEven = (a) => (Math.abs(a % 1) === 0.5 ? 2 * Math.round(a / 2) : Math.round(a));
const mathNames = "floor ceil trunc sqrt exp expm1 log log1p tanh sin cos atan pow".split(" ");

const OPERATIONS = {
  ...Object.fromEntries(mathNames.map((name) => [name, Math[name]])),
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  neg: (a) => -a,
  abs: (a) => (a < 0 ? -a : a),
  min: (a, b) => (b < a || b !== b ? b : a),
  max: (a, b) => (a < b || b !== b ? b : a),
  eq: (a, b) => BigInt(a === b),
  ne: (a, b) => BigInt(a !== b),
  lt: (a, b) => BigInt(a < b),
  le: (a, b) => BigInt(a <= b),
  not: (a) => BigInt(!a),
  bitwise_not: (a) => ~a,
  bitwise_and: (a, b) => a & b,
  bitwise_or: (a, b) => a | b,
  bitwise_xor: (a, b) => a ^ b,
  shift_left: (a, b) => a << BigInt(Math.min(Number(BigInt.asUintN(64, b)), 64)),
  shift_right: (a, b) => a >> BigInt(Math.min(Number(BigInt.asUintN(64, b)), 64)),
  truncdiv: truncDiv,
  truncmod: (a, b) => a - truncDiv(a, b) * b,
  floordiv: floorDiv,
  floormod: (a, b) => a - floorDiv(a, b) * b,
  round: roundToEven,
  fmod: (a, b) => a % b,
  fma: (a, b, c) => a * b + c,
  sigmoid: (a) => 1 / (1 + Math.exp(-a)),
};

function fromHalfBits(bits) {
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  const finite = (exponent ? 1024 + fraction : 2 * fraction) * 2 ** (exponent - 25);
  return (bits >> 15 ? -1 : 1) * (exponent < 31 ? finite : fraction ? NaN : Infinity);
}

function roundToHalf(value) {
  const unit = 2 ** (Math.min(Math.max(Math.floor(Math.log2(Math.abs(value))), -14), 16) - 10);
  const rounded = roundToEven(value / unit) * unit;
  return Math.abs(rounded) > 65504 ? rounded * Infinity : rounded;
}

function cast(type, value) {
  if (type === "bool") return BigInt(value != 0);
  if (type === "float16") return roundToHalf(Number(value));
  if (type === "bfloat16") throw new Error("a size of this model is rounded to bfloat16, which WebGPU lacks");
  if (type.startsWith("float")) return ARRAYS[type].of(Number(value))[0];
  const [bits, isSigned] = [Number(type.match(/\d+/)), type.startsWith("int")];
  if (typeof value === "bigint") return (isSigned ? BigInt.asIntN : BigInt.asUintN)(bits, value);
  const end = 2 ** (bits - isSigned);
  if (value >= end) return BigInt(end) - 1n;
  return BigInt(Math.trunc(Math.max(value, isSigned ? -end : 0)) || 0);
}

function toBytes(type, value) {
  const own = cast(type, value);
  return bytesOf(ARRAYS[type].of(type === "int64" ? own : Number(own)));
}

function fromBytes(type, bytes) {
  const [value] = new ARRAYS[type](bytes.slice().buffer);
  if (type === "float16") return fromHalfBits(value);
  if (type === "bfloat16") return new Float32Array(Uint32Array.of(value << 16).buffer)[0];
  return type.startsWith("float") ? value : BigInt(value);
}

/** `scope` has the `sizes` so far, and can `load` an element of a tensor. */
function evaluate(formula, scope) {
  if (typeof formula === "string") return scope.sizes.get(formula);
  if (!Array.isArray(formula)) return formula;
  const [name, first, second, third] = formula;
  const valueOf = (operand) => evaluate(operand, scope);
  if (name === "load") return scope.load(first, Number(valueOf(second)));
  if (name === "cast") return cast(first, valueOf(second));
  if (name === "reinterpret") return fromBytes(first, toBytes(second, valueOf(third)));
  if (name === "if_then_else") return valueOf(valueOf(first) ? second : third);
  if (!OPERATIONS[name]) throw new Error(`a size of this model needs ${name}, which WebGPU lacks`);
  return wrap(OPERATIONS[name](...formula.slice(1).map(valueOf)));
}
