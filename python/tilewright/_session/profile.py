import json
import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from tilewright._session.environment import PROVIDER

_MOST_EVENTS = 1_000_000


class Profile:
    """A timeline in ONNX Runtime's layout. Its nodes are kernels, most of several operators."""

    def __init__(self, prefix: str) -> None:
        self._path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{time.time_ns() % 10**9}.json"
        self._origin = time.monotonic()
        self._events: list[dict[str, object]] = []
        self.start_time_ns = time.time_ns()

    def _add(self, category: str, name: str, start: float, end: float, **args: object) -> None:
        if len(self._events) >= _MOST_EVENTS:
            return
        self._events.append(
            {
                "cat": category,
                "pid": os.getpid(),
                "tid": threading.get_native_id(),
                "ts": round((start - self._origin) * 1e6),
                "dur": round((end - start) * 1e6),
                "ph": "X",
                "name": name,
                "args": args,
            }
        )

    def add_initialization(self) -> None:
        self._add("Session", "session_initialization", self._origin, time.monotonic())

    def add_run(self, start: float, kernel_starts: Sequence[tuple[list[str], float]]) -> None:
        """Each kernel has its nodes, such as "Conv 'stem'"."""
        times = [moment for _, moment in kernel_starts] + [time.monotonic()]
        for (nodes, moment), end in zip(kernel_starts, times[1:], strict=True):
            operators, names = zip(
                *(node.split(" ", 1) for node in nodes or ["Identity copy"]), strict=True
            )
            name = "+".join(name.strip("'") for name in names) + "_kernel_time"
            self._add("Node", name, moment, end, op_name="+".join(operators), provider=PROVIDER)
        self._add("Session", "model_run", start, times[-1])

    def write(self) -> str:
        Path(self._path).write_text(json.dumps(self._events))
        return self._path
