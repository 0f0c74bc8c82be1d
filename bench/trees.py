"""Time traditional models beside ONNX Runtime, through both engines' InferenceSession.

The models are trained here, on seeded data. Needs the `test` extra.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import skl2onnx
import xgboost
from numpy.typing import NDArray
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import datasets, ensemble, linear_model, pipeline, preprocessing, svm, tree
from timing import race

import tilewright as tw

FEATURES = 40
TRAINING_ROWS = 10_000


def convert(estimator: Any, x: NDArray[np.float32]) -> bytes:
    """Without ZipMap, whose dicts would take most of the time in both engines."""
    types = [("X", FloatTensorType([None, FEATURES]))]
    if isinstance(estimator, lightgbm.LGBMModel):
        model = onnxmltools.convert_lightgbm(estimator, initial_types=types, zipmap=False)
    elif isinstance(estimator, xgboost.XGBModel):
        model = onnxmltools.convert_xgboost(estimator, initial_types=types)
    else:
        options = {"zipmap": False} if hasattr(estimator, "classes_") else None
        model = skl2onnx.to_onnx(estimator, x[:1], options=options)
    return bytes(model.SerializeToString())


def cases() -> Iterator[tuple[str, Any, NDArray[Any], dict[str, Any]]]:
    """Each has a name, an estimator, its targets, and the arguments of its `fit`."""
    _, five = data()
    two, real = five % 2, five + np.random.default_rng(0).standard_normal(len(five))
    light = partial(lightgbm.LGBMClassifier, verbose=-1)
    yield "Random forest, 100 trees, 5 classes", ensemble.RandomForestClassifier(), five, {}
    yield "Random forest, 50 trees, regression", ensemble.RandomForestRegressor(50), real, {}
    yield "One decision tree", tree.DecisionTreeClassifier(), five, {}
    yield "LightGBM, 100 trees, 2 classes", light(), two, {}
    yield "LightGBM, 500 trees, 5 classes", light(), five, {}
    yield "LightGBM with categories", light(), two, {"categorical_feature": [0, 1, 2, 3]}
    yield "XGBoost, 300 trees, regression", xgboost.XGBRegressor(n_estimators=300), real, {}
    scaled = pipeline.make_pipeline(
        preprocessing.StandardScaler(), linear_model.LogisticRegression()
    )
    yield "Scaler and logistic regression", scaled, five, {}
    yield "Radial SVM, 5 classes", svm.SVC(), five[:3000], {}


def data() -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    x, y = datasets.make_classification(
        TRAINING_ROWS + 1000, FEATURES, n_informative=20, n_classes=5, shuffle=False, random_state=0
    )
    x[:, :4] = np.clip(np.round(x[:, :4] * 2) + 12, 0, 24)
    order = np.random.default_rng(0).permutation(len(x))
    return x[order].astype(np.float32), y[order][:TRAINING_ROWS]


def row_by_row(session: Any, feeds: list[dict[str, NDArray[np.float32]]]) -> None:
    for feed in feeds:
        session.run(None, feed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", default="", help="Part of a model's name")
    args = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    onnxruntime.set_default_logger_severity(3)
    x, _ = data()
    unseen = x[TRAINING_ROWS:]
    print(
        "| Model | Compiles in | One row | Speed | 1,000 rows | Speed |\n|---|---|---|---|---|---|"
    )
    for name, estimator, y, arguments in cases():
        if args.only not in name:
            continue
        model = convert(estimator.fit(x[: len(y)], y, **arguments), x)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = args.threads
        start = time.perf_counter()
        ours = tw.InferenceSession(model, options)
        cells = [name, f"{time.perf_counter() - start:.1f} s"]
        sessions = [ours, onnxruntime.InferenceSession(model, options)]
        got = ours.run(None, {"X": unseen})[0].ravel()
        np.testing.assert_allclose(got, estimator.predict(unseen), atol=1e-4)
        # Each call has another row, or the branch predictor would learn the one path.
        singles = [{"X": row[None]} for row in unseen]
        for feeds in (singles, [{"X": unseen}]):
            mine, _, ratio = race(*(partial(row_by_row, session, feeds) for session in sessions))
            cells += [f"{mine / len(feeds) * 1e6:,.1f} µs", f"{ratio:.2f}x"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
