"""Seeded programs of plain loops. Each is both a kernel and ordinary Python on NumPy arrays.

Every array is square or a vector, with a side of `n`, and no index leaves it.
"""

import math
import random

import numpy as np

import tilewright as tw

INPUTS = {"A": 2, "B": 2, "V": 1}
OUTPUTS = {"X": 2, "Y": 2, "U": 1}
HELPERS = """
def clip(x, limit=4.0):
    if x > limit:
        return limit
    elif x < -limit:
        return -limit
    return x
"""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.names = 0
        self.counters, self.locals = [], []
        self.scratch = {}

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, share):
        return self.random.random() < share

    def fresh(self, letter):
        self.names += 1
        return f"{letter}{self.names}"

    def add(self, depth, text):
        self.lines.append("    " * depth + text)

    def index(self, plain=None):
        if not self.counters:
            return "0"
        i = plain or self.pick(*self.counters)
        if self.chance(0.85):
            return i
        edges = f"max({i} - 1, 0)", f"min({i} + 2, n - 1)", f"({i} + 1) % n", f"n - 1 - {i}"
        return self.pick(*edges, f"P[{i}]", "0")

    def element(self, arrays):
        name = self.pick(*arrays)
        rank = arrays[name]
        own = (
            self.random.sample(self.counters, rank) if len(self.counters) >= rank else [None] * rank
        )
        return f"{name}[{', '.join(map(self.index, own))}]"

    def operand(self):
        if self.locals and self.chance(0.3):
            return self.pick(*self.locals)
        return self.element(OUTPUTS | self.scratch if self.chance(0.12) else INPUTS)

    def value(self):
        a, b = self.operand(), self.operand()
        forms = a, f"{a} * {b}", f"{a} * {b}", f"{a} - {b}", f"abs({a} - {b})", f"max({a}, {b})"
        return self.pick(*forms, f"clip({a} + {b})", f"({a} if {self.test()} else 1.0)", "0.0")

    def test(self):
        i, j = self.index(), self.index()
        a = self.element(INPUTS)
        return self.pick(f"{i} == 0", f"{i} <= {j}", f"{i} < n - 2", f"{a} > 0.0", f"{a} != 1.0")

    def update(self, depth, target):
        value = self.value()
        steps = [f"{target} += {value}"] * 4 + [
            f"{target} = {value}",
            f"{target} -= {value}",
            f"{target} = max({target}, {value})",
            f"if {value} < {target}: {target} = {value}",
            f"{target} = {value} + {target} + {self.operand()}",
        ]
        self.add(depth, self.pick(*steps))

    def loop(self, depth, body):
        counter = self.fresh("i")
        outer = self.pick(*self.counters) if self.counters else "n - 1"
        usual = ["n"] * 8 + ["m", "m", "1, n - 1", "2, m", f"{outer} + 1", f"{outer}, n"]
        rare = ["n - 1, -1, -1", "0, n, 2", f"P[{outer}]", f"P[{outer}], n", "min(n, 3)"]
        self.add(depth, f"for {counter} in range({self.pick(*usual, *rare)}):")
        self.counters.append(counter)
        known = len(self.locals)
        if self.chance(0.08):
            self.add(depth + 1, f"if {self.test()}: {self.pick('break', 'continue')}")
        body(depth + 1)
        del self.locals[known:]
        self.counters.pop()

    def reduction(self, depth):
        is_local = self.chance(0.6)
        target = self.fresh("t") if is_local else self.element(OUTPUTS | self.scratch)
        if is_local or self.chance(0.7):
            self.add(depth, f"{target} = {self.pick('0.0', '0.0', self.element(INPUTS))}")

        def step(inner):
            if self.chance(0.2):
                self.add(inner, f"if {self.test()}:")
                inner += 1
            self.update(inner, target)
            if self.chance(0.2):
                self.statement(inner)

        self.loop(depth, step)
        if is_local:
            self.locals.append(target)
        self.add(depth, f"{self.element(OUTPUTS)} = {self.pick(target, f'clip({target})')}")

    def argmax(self, depth):
        best, place = self.fresh("t"), self.fresh("p")
        self.add(depth, f"{best} = -100.0")
        self.add(depth, f"{place} = -1")

        def step(inner):
            value = self.value()
            self.add(inner, f"if {value} {self.pick('>', '>=')} {best}:")
            self.add(inner + 1, f"{best} = {value}")
            self.add(inner + 1, f"{place} = {self.counters[-1]}")

        self.loop(depth, step)
        self.add(depth, f"{self.element(OUTPUTS)} = {best} + {place}")

    def halving(self, depth):
        left, steps = self.fresh("t"), self.fresh("p")
        self.add(depth, f"{left} = abs({self.element(INPUTS)}) * 8.0")
        self.add(depth, f"{steps} = 0")
        self.add(depth, f"while {left} > 1.0:")
        self.add(depth + 1, f"{left}, {steps} = {left} * 0.5, {steps} + 1")
        self.add(depth, f"{self.element(OUTPUTS)} = {left} + {steps}")

    def row_of_scratch(self, depth):
        name = self.fresh("S")
        self.lines.insert(0, f'    {name} = T.alloc_buffer((n,), "float32")')
        counter = self.fresh("i")
        self.add(depth, f"for {counter} in range(n):")
        self.counters.append(counter)
        self.add(depth + 1, f"{name}[{counter}] = {self.value()}")
        self.counters.pop()
        self.scratch[name] = 1
        self.reduction(depth)
        del self.scratch[name]

    def statement(self, depth):
        room = 3 - len(self.counters) if len(self.lines) < 10 else 0
        kind = self.random.random() + (0 if room else 1)
        if kind < 0.1 * room + (0.6 if room == 3 else 0.1):
            self.loop(depth, self.suite)
        elif kind < 0.8:
            self.pick(*[self.reduction] * 5, self.argmax, self.row_of_scratch)(depth)
        elif self.chance(0.15):
            self.add(depth, f"if {self.test()}:")
            for opener in ["", "else:"][: self.pick(1, 2)]:
                known = len(self.locals)
                self.lines += ["    " * depth + opener] if opener else []
                self.suite(depth + 1)
                del self.locals[known:]
        elif self.chance(0.08):
            self.halving(depth)
        elif self.chance(0.2):
            name = self.fresh("t")
            self.add(depth, f"{name} = {self.value()}")
            self.locals.append(name)
        else:
            self.update(depth, self.element(OUTPUTS | self.scratch))

    def suite(self, depth):
        for _ in range(self.pick(1, 1, 2, 3)):
            self.statement(depth)


class Program:
    """With whole numbers of a few bits, no order of a sum rounds differently."""

    def __init__(self, seed):
        writer = Writer(seed)
        writer.suite(1)
        self.random = np.random.default_rng(seed)
        self.side = writer.pick(None, None, 4, 5, 16, 19, 33)
        self.body = "\n".join(writer.lines)

    def script(self):
        side = self.side or "n"
        arrays = [
            f"{name}: T.Buffer(({f'{side!r}, ' * rank}), 'float32')"
            for name, rank in (INPUTS | OUTPUTS).items()
        ]
        head = f"def main({', '.join(arrays)}, P: T.Buffer(({side!r},), 'int32'), m: T.int32):"
        size = f"    n = {self.side}\n" if self.side else ""
        return f"{HELPERS}\n@T.prim_func\n{head}\n{size}{self.body}\n"

    def arguments(self):
        """`m` is a count that is often 0."""
        n = self.side or int(self.random.choice([1, 2, 7, 18]))
        shapes = [(n,) * rank for rank in (INPUTS | OUTPUTS).values()]
        arrays = [self.random.integers(-2, 3, shape).astype("f4") for shape in shapes]
        return [
            *arrays,
            self.random.integers(0, n, n, "i4"),
            int(self.random.choice([0, n // 2, n])),
        ]

    def in_python(self, *arguments):
        names = ", ".join([*INPUTS, *OUTPUTS, "P", "m"])
        scope = {"T": type("T", (), {"alloc_buffer": np.zeros}), "math": math}
        exec(f"{HELPERS}\ndef main({names}):\n    n = len(P)\n{self.body}", scope)
        with np.errstate(all="ignore"):
            scope["main"](*arguments)


def outputs_of(function, arguments):
    copies = [np.copy(each) if isinstance(each, np.ndarray) else each for each in arguments]
    function(*copies)
    return np.concatenate([each.ravel() for each in copies[len(INPUTS) : -2]])


def check(seed, target="cpu"):
    """Returns whether the values stayed small enough to be compared exactly."""
    program = Program(seed)
    func = tw.parse(program.script())
    assert tw.structural_equal(tw.parse(func.script()), func)
    schedule = tw.Schedule(func)
    schedule.infer_blocks()
    kernel = tw.compile(func, threads=2, target=target)
    compared = False
    for _ in range(2):
        arguments = program.arguments()
        want = outputs_of(program.in_python, arguments)
        if not np.abs(want).max() < 2**16:
            continue
        for name, function in {
            "interpreted": lambda *given: tw.interpret(func, *given),
            "inferred": lambda *given: tw.interpret(schedule, *given),
            "compiled": kernel,
        }.items():
            got = outputs_of(function, arguments)
            np.testing.assert_allclose(got, want, 1e-5, err_msg=f"{name}:\n{program.script()}")
        compared = True
    return compared
