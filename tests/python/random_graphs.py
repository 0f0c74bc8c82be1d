"""Seeded random graphs, with loops, open sizes and integer arithmetic at the edges of int64.

Each node comes with its meaning in NumPy. Floats are small whole numbers, so all results are exact.
"""

import random
from dataclasses import dataclass

import numpy as np
from models import from_nodes, i64

SMALL = [-7, -2, -1, 0, 1, 2, 3, 8, 1000]
EXTREME = [2**31, 2**32 + 1, 2**46, 2**61, 2**62, 2**63 - 1, -(2**63), 6364136223846793005]


def truncated_quotient(a, b):
    return (a - np.fmod(a, b)) // b


BINARY = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Min": np.minimum,
    "Max": np.maximum,
}
DIVISIONS = {"Div": truncated_quotient, "Mod": np.mod, "Mod<fmod=1>": np.fmod}
REDUCTIONS = {"ReduceSum": np.sum, "ReduceMax": np.max, "ReduceMin": np.min}
COMPARISONS = {"Less": np.less, "GreaterOrEqual": np.greater_equal, "Equal": np.equal}


@dataclass(frozen=True)
class Value:
    """An int64 tensor whose shape is the end of (n, m), so that any two broadcast."""

    name: str
    rank: int


class Body:
    """A graph or a loop's body: its text, and its steps on a dict of arrays."""

    def __init__(self, rng, weights, values, prefix):
        self.rng, self.weights, self.values, self.prefix = rng, weights, list(values), prefix
        self.lines, self.steps = [], []

    def run(self, arrays):
        for name, meaning, inputs in self.steps:
            arrays[name] = np.asarray(meaning(*(arrays[each] for each in inputs)))

    def add(self, operator, meaning, *inputs, rank=None):
        name, names = f"{self.prefix}{len(self.lines)}", [each.name for each in inputs]
        self.lines.append(f"{name} = {operator}({', '.join(names)})")
        self.steps.append((name, meaning, names))
        return Value(name, max(each.rank for each in inputs) if rank is None else rank)

    def constant(self, value):
        name = f"k{len(self.weights)}"
        self.weights[name] = i64(value)
        return Value(name, 0)

    def number(self, but=()):
        choices = EXTREME if self.rng.random() < 0.3 else SMALL
        return self.constant(self.rng.choice([each for each in choices if each not in but]))

    def pick(self, least_rank=0):
        fitting = [value for value in self.values if value.rank >= least_rank]
        return self.rng.choice(fitting[-4:] if self.rng.random() < 0.6 else fitting)

    def grow(self, count, depth=0):
        kinds = [self.arithmetic] * 6 + [self.divide] * 3 + [self.choose] * 2
        kinds += [self.reduce, self.narrow, self.look_up, self.multiply_in_floats]
        kinds += [lambda: self.loop(depth)] * (2 - depth)
        for _ in range(count):
            self.values.append(self.rng.choice(kinds)())

    def arithmetic(self):
        operands = [self.pick(), self.pick() if self.rng.random() < 0.5 else self.number()]
        return self.add(*self.rng.choice(list(BINARY.items())), *self.rng.sample(operands, 2))

    def divide(self):
        operator, meaning = self.rng.choice(list(DIVISIONS.items()))
        return self.add(operator, meaning, self.pick(), self.number(but=(0, -1)))

    def choose(self):
        other = self.pick() if self.rng.random() < 0.5 else self.number()
        test = self.add(*self.rng.choice(list(COMPARISONS.items())), self.pick(), other)
        return self.add("Where", np.where, test, self.pick(), self.pick())

    def reduce(self):
        x, (operator, meaning) = self.pick(1), self.rng.choice(list(REDUCTIONS.items()))
        operator, first = f"{operator}<keepdims=0>", self.constant([0])
        return self.add(operator, lambda a, _: meaning(a, 0), x, first, rank=x.rank - 1)

    def narrow(self):
        code, dtype = self.rng.choice([(3, np.int8), (6, np.int32), (13, np.uint64)])
        short = self.add(f"Cast<to={code}>", lambda a: a.astype(dtype), self.pick())
        return self.add("Cast<to=7>", lambda a: a.astype(np.int64), short)

    def look_up(self):
        table = self.constant([self.rng.choice(SMALL + EXTREME) for _ in range(7)])
        index = self.add("Mod<fmod=1>", np.fmod, self.pick(), self.constant(7))
        return self.add("Gather", np.take, table, index)

    def multiply_in_floats(self):
        """(n,) by (n, m), a sum of open length."""
        matrix = self.add("Mod", np.mod, self.pick(2), self.constant(13))
        matrix = self.add("Cast<to=1>", lambda a: a.astype(np.float32), matrix)
        last = self.constant([1])
        row = self.add("ReduceMax<keepdims=0>", lambda a, _: a.max(1), matrix, last)
        total = self.add("MatMul", np.matmul, row, matrix, rank=1)
        return self.add("Cast<to=7>", lambda a: a.astype(np.int64), total)

    def loop(self, depth):
        name = f"{self.prefix}{len(self.lines)}"
        start, count = self.pick(), self.rng.choice(["n", "count"])
        index, old = Value(f"{name}_i", 0), Value(f"{name}_old", start.rank)
        body = Body(self.rng, self.weights, [*self.values, old, index], f"{name}_")
        body.grow(self.rng.randint(1, 4), depth + 1)
        change = self.rng.choice(
            [each for each in [*body.values[-3:], index] if each.rank <= old.rank]
        )
        new = body.add("Add", np.add, old, change)
        self.lines.append(
            f"""{name} = Loop({count}, "", {start.name}) <body = b (int64 {index.name},
                bool {name}_on, int64[] {old.name}) => (bool {name}_go, int64[] {new.name}) {{
                {" ".join(body.lines)} {name}_go = Identity({name}_on) }}>"""
        )
        visible = [value.name for value in self.values] + list(self.weights) + [count]

        def meaning(carried, *outer):
            arrays = dict(zip(visible, outer, strict=True))
            for step in range(arrays[count]):
                arrays |= {index.name: i64(step), old.name: carried}
                body.run(arrays)
                carried = arrays[new.name]
            return carried

        self.steps.append((name, meaning, [start.name, *visible]))
        return Value(name, start.rank)


class RandomGraph:
    def __init__(self, seed):
        rng = random.Random(seed)
        self.weights = {"zero": i64(0), "one": i64(1), "last": i64([1])}
        sources = [("x", 2), ("count", 0), ("n", 0), ("m", 0), ("across", 1), ("grid", 2)]
        self.body = Body(rng, self.weights, [Value(*each) for each in sources], "v")
        self.body.grow(rng.randint(4, 12))
        self.outputs = [value.name for value in self.body.values[-3:]]
        self.nodes = " ".join(
            [
                """shape = Shape(x) n = Gather(shape, zero) m = Gather(shape, one)
                across = Range(zero, m, one) down = Range(zero, n, one) tall = Unsqueeze(down, last)
                starts = Mul(tall, m) grid = Add(starts, across)""",
                *self.body.lines,
                *(f"y{name} = Identity({name})" for name in self.outputs),
            ]
        )
        is_open = seed % 3 != 0
        self.all_feeds = [
            {"x": i64(rng.choices(SMALL + EXTREME, k=n * m)).reshape(n, m), "count": i64(count)}
            for n, m, count in ([(3, 70, 4), (1, 1, 0), (9, 5, 1)] if is_open else [(3, 70, 4)])
        ]
        dims = {"x": ["n", "m"]} if is_open else {}
        self.model = from_nodes(self.nodes, self.all_feeds[0], self.weights, dims=dims)

    @np.errstate(over="ignore")
    def expected(self, feeds):
        n, m = feeds["x"].shape
        arrays = self.weights | feeds | {"n": i64(n), "m": i64(m), "across": np.arange(m)}
        arrays["grid"] = np.arange(n * m).reshape(n, m)
        self.body.run(arrays)
        return {f"y{name}": arrays[name] for name in self.outputs}
