"""Timing in turns, so that a change in the machine's speed hits every contender alike."""

import os
import statistics
import time
from collections.abc import Callable, Sequence

Work = Callable[[], object]

ROUNDS = 5
TURN_SECONDS = 0.2
# Long enough for the last contender's spinning threads to fall asleep.
REST_SECONDS = 0.1

# A time to a first result includes compiling.
os.environ["TILEWRIGHT_CACHE_MB"] = "0"


def one_turn(work: Work) -> float:
    """The median seconds of the calls that fit in one turn, after one to warm up."""
    time.sleep(REST_SECONDS)
    work()
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def take_turns(turns: Sequence[Callable[[], float]]) -> list[tuple[float, float]]:
    """For each contender, its median time and the median ratio of its time to the first one's."""
    rounds = [[turn() for turn in turns] for _ in range(ROUNDS)]
    return [
        (
            statistics.median(times[index] for times in rounds),
            statistics.median(times[index] / times[0] for times in rounds),
        )
        for index in range(len(turns))
    ]


def race(ours: Work, theirs: Work) -> tuple[float, float, float]:
    """Our seconds, their seconds, and how many times as fast we are."""
    (mine, _), (other, ratio) = take_turns([lambda: one_turn(ours), lambda: one_turn(theirs)])
    return mine, other, ratio
