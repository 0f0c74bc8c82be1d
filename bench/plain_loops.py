"""Kernels from several fields, as the plain loops that one would write first.

The same text is given to Tilewright and to Numba. Each takes its inputs and then its output.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
f32: Any = np.float32


def scratch(count: int) -> Array:
    return np.empty(count, np.float32)


def product_with_accumulator(a: Array, b: Array, y: Array) -> None:
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            total = f32(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            y[i, j] = total


def product_row_by_row(a: Array, b: Array, y: Array) -> None:
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            y[i, j] = 0
    for i in range(y.shape[0]):
        for k in range(a.shape[1]):
            factor = a[i, k]
            for j in range(y.shape[1]):
                y[i, j] += factor * b[k, j]


def product_with_a_test(a: Array, b: Array, y: Array) -> None:
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            for k in range(a.shape[1]):
                if k == 0:
                    y[i, j] = 0
                y[i, j] += a[i, k] * b[k, j]


def triangular_product(a: Array, b: Array, y: Array) -> None:
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            total = f32(0)
            for k in range(i + 1):
                total += a[i, k] * b[k, j]
            y[i, j] = total


def dense_layer(x: Array, w: Array, bias: Array, y: Array) -> None:
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            y[i, j] = bias[j]
            for k in range(x.shape[1]):
                y[i, j] += x[i, k] * w[j, k]
            y[i, j] = max(y[i, j], f32(0))


def padded_convolution(x: Array, w: Array, y: Array) -> None:
    for o in range(y.shape[0]):
        for i in range(y.shape[1]):
            for j in range(y.shape[2]):
                total = f32(0)
                for c in range(x.shape[0]):
                    for r in range(3):
                        for s in range(3):
                            if 0 <= i + r - 1 < x.shape[1] and 0 <= j + s - 1 < x.shape[2]:
                                total += x[c, i + r - 1, j + s - 1] * w[o, c, r, s]
                y[o, i, j] = total


def shortest_paths_step(a: Array, b: Array, y: Array) -> None:
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            y[i, j] = f32(1e30)
        for k in range(a.shape[1]):
            for j in range(y.shape[1]):
                y[i, j] = min(y[i, j], a[i, k] + b[k, j])


def nearest_centre(points: Array, centres: Array, y: Array) -> None:
    for i in range(points.shape[0]):
        best = f32(1e30)
        label = 0
        for c in range(centres.shape[0]):
            distance = f32(0)
            for k in range(points.shape[1]):
                step = points[i, k] - centres[c, k]
                distance += step * step
            if distance < best:
                best = distance
                label = c
        y[i] = label


def softmax(x: Array, y: Array) -> None:
    for i in range(x.shape[0]):
        top = x[i, 0]
        for j in range(x.shape[1]):
            if x[i, j] > top:
                top = x[i, j]
        total = f32(0)
        for j in range(x.shape[1]):
            y[i, j] = math.exp(x[i, j] - top)
            total += y[i, j]
        for j in range(x.shape[1]):
            y[i, j] /= total


def moments(x: Array, y: Array) -> None:
    for i in range(x.shape[0]):
        total = f32(0)
        squares = f32(0)
        for j in range(x.shape[1]):
            total += x[i, j]
            squares += x[i, j] * x[i, j]
        mean = total / f32(x.shape[1])
        y[i, 0] = mean
        y[i, 1] = squares / f32(x.shape[1]) - mean * mean


def attention(q: Array, k: Array, v: Array, y: Array) -> None:
    scores = scratch(k.shape[0])
    for i in range(q.shape[0]):
        top = f32(-1e30)
        for j in range(i + 1):
            dot = f32(0)
            for d in range(q.shape[1]):
                dot += q[i, d] * k[j, d]
            scores[j] = dot * f32(0.125)
            top = max(top, scores[j])
        total = f32(0)
        for j in range(i + 1):
            scores[j] = math.exp(scores[j] - top)
            total += scores[j]
        for d in range(q.shape[1]):
            mixed = f32(0)
            for j in range(i + 1):
                mixed += scores[j] * v[j, d]
            y[i, d] = mixed / total


def fir_filter(x: Array, taps: Array, y: Array) -> None:
    for i in range(y.shape[0]):
        total = f32(0)
        for k in range(taps.shape[0]):
            total += x[i + k] * taps[k]
        y[i] = total


def blur(x: Array, w: Array, y: Array) -> None:
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            total = f32(0)
            for r in range(5):
                for s in range(5):
                    row = min(max(i + r - 2, 0), x.shape[0] - 1)
                    column = min(max(j + s - 2, 0), x.shape[1] - 1)
                    total += x[row, column] * w[r, s]
            y[i, j] = total


def heat_in_a_volume(x: Array, y: Array) -> None:
    for i in range(1, x.shape[0] - 1):
        for j in range(1, x.shape[1] - 1):
            for k in range(1, x.shape[2] - 1):
                around = x[i - 1, j, k] + x[i + 1, j, k] + x[i, j - 1, k] + x[i, j + 1, k]
                y[i, j, k] = (around + x[i, j, k - 1] + x[i, j, k + 1]) * f32(0.1) + x[i, j, k]


def game_of_life(x: Array, y: Array) -> None:
    rows, columns = x.shape
    for i in range(rows):
        for j in range(columns):
            count = 0
            for r in range(-1, 2):
                for s in range(-1, 2):
                    count += x[(i + r) % rows, (j + s) % columns]
            y[i, j] = 1 if count == 3 or (count == 4 and x[i, j] == 1) else 0


def median_filter(x: Array, y: Array) -> None:
    window = scratch(9)
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            for r in range(3):
                for s in range(3):
                    window[r * 3 + s] = x[i + r, j + s]
            for turn in range(5):
                for at in range(8 - turn):
                    low = min(window[at], window[at + 1])
                    window[at + 1] = max(window[at], window[at + 1])
                    window[at] = low
            y[i, j] = window[4]


def mandelbrot(real: Array, imaginary: Array, y: Array) -> None:
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            a = f32(0)
            b = f32(0)
            steps = 0
            while steps < 100 and a * a + b * b <= f32(4):
                a, b = a * a - b * b + real[j], f32(2) * a * b + imaginary[i]
                steps += 1
            y[i, j] = steps


def first_above(x: Array, y: Array) -> None:
    for i in range(x.shape[0]):
        y[i] = -1
        for j in range(x.shape[1]):
            if x[i, j] > f32(3):
                y[i] = j
                break


def binary_search(table: Array, keys: Array, y: Array) -> None:
    for i in range(keys.shape[0]):
        low = 0
        high = table.shape[0]
        while low < high:
            middle = (low + high) // 2
            if table[middle] < keys[i]:
                low = middle + 1
            else:
                high = middle
        y[i] = low


def moving_average(x: Array, y: Array) -> None:
    for i in range(x.shape[0]):
        level = f32(0)
        for t in range(x.shape[1]):
            level = f32(0.9) * level + f32(0.1) * x[i, t]
            y[i, t] = level


def summed_area(x: Array, y: Array) -> None:
    for i in range(x.shape[0]):
        line = f32(0)
        for j in range(x.shape[1]):
            line += x[i, j]
            y[i, j] = line + (y[i - 1, j] if i > 0 else f32(0))


def scatter_rows(rows: Array, x: Array, y: Array) -> None:
    for i in range(y.shape[0]):
        for d in range(y.shape[1]):
            y[i, d] = 0
    for i in range(x.shape[0]):
        for d in range(x.shape[1]):
            y[rows[i], d] += x[i, d]


def sort_rows(x: Array, y: Array) -> None:
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            at = j
            while at > 0 and y[i, at - 1] > x[i, j]:
                y[i, at] = y[i, at - 1]
                at -= 1
            y[i, at] = x[i, j]


def polar_angles(x: Array, z: Array, y: Array) -> None:
    for i in range(x.shape[0]):
        y[i] = math.atan2(z[i], x[i])


def grey_levels(x: Array, y: Array) -> None:
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            y[i, j] = (77 * int(x[i, j, 0]) + 150 * int(x[i, j, 1]) + 29 * int(x[i, j, 2])) >> 8


def dot_product(a: Array, b: Array, y: Array) -> None:
    total = f32(0)
    for i in range(a.shape[0]):
        total += a[i] * b[i]
    y[0] = total
