"""Models from scikit-learn, LightGBM and XGBoost, judged by the library that trained them."""

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx.common.data_types import DictionaryType, StringTensorType
from sklearn import (
    compose,
    ensemble,
    feature_extraction,
    impute,
    linear_model,
    multioutput,
    neighbors,
    pipeline,
    preprocessing,
    svm,
    tree,
)

import tilewright as tw

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

WORDS = np.array(["ash", "birch", "cèdre", "douglas fir"])


def samples(count, seed, missing=False):
    random = np.random.default_rng(seed)
    x = random.standard_normal((count, 6)).astype(np.float32)
    value = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3]
    if missing:
        x[random.random(x.shape) < 0.15] = np.nan
    return x, value


def train(estimator, classes, missing=False, labels=None):
    x, value = samples(400, 0, missing)
    target = np.digitize(value, np.linspace(-1, 1, classes + 1)[1:-1]) if classes else value
    return estimator.fit(x, target if labels is None else labels[target])


def convert(estimator, **options):
    types = [("X", FloatTensorType([None, 6]))]
    if isinstance(estimator, lightgbm.LGBMModel):
        return onnxmltools.convert_lightgbm(estimator, initial_types=types, target_opset=15)
    if isinstance(estimator, xgboost.XGBModel):
        return onnxmltools.convert_xgboost(estimator, initial_types=types, target_opset=15)
    model = skl2onnx.to_onnx(estimator, np.zeros((1, 6), np.float32), **options)
    if hasattr(estimator, "decision_path"):
        restore_missing_values(model, getattr(estimator, "estimators_", [estimator]))
    return model


def restore_missing_values(model, trees):
    """skl2onnx leaves out which way these trees send a NaN."""
    (node,) = (node for node in model.graph.node if node.op_type.startswith("TreeEnsemble"))
    lists = {attribute.name: attribute.ints for attribute in node.attribute}
    nodes = zip(lists["nodes_treeids"], lists["nodes_nodeids"], strict=True)
    sides = [int(trees[which].tree_.missing_go_to_left[at]) for which, at in nodes]
    lists["nodes_missing_value_tracks_true"][:] = sides


def assert_predicts_as_library(estimator, model, x, feeds=None, tolerance=2e-5):
    outputs = list(tw.compile(model).run(feeds or {"X": x}).values())
    if not hasattr(estimator, "classes_"):
        want = estimator.predict(x)
        np.testing.assert_allclose(outputs[0].reshape(want.shape), want, atol=tolerance)
        return
    np.testing.assert_array_equal(outputs[0], estimator.predict(x))
    if hasattr(estimator, "predict_proba"):
        shares = outputs[1]
        if isinstance(shares, list):
            assert all(list(row) == list(estimator.classes_) for row in shares)
            shares = [list(row.values()) for row in shares]
        np.testing.assert_allclose(shares, estimator.predict_proba(x), atol=tolerance)


SEEDED = {"random_state": 0}
LIGHT = {"n_estimators": 21, "verbose": -1, "n_jobs": 1}
WITH_MISSING_VALUES = {
    "forest": lambda: ensemble.RandomForestClassifier(20, **SEEDED),
    "tree": lambda: tree.DecisionTreeClassifier(**SEEDED),
    "lightgbm": lambda: lightgbm.LGBMClassifier(**LIGHT),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=13, n_jobs=1),
}
WITHOUT = {
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=11, **SEEDED),
    "logistic": linear_model.LogisticRegression,
    "linear svm": svm.LinearSVC,
    "radial svm": lambda: svm.SVC(probability=True, **SEEDED),
    "polynomial svm": lambda: svm.SVC(kernel="poly", coef0=0.5),
    "neighbours": neighbors.KNeighborsClassifier,
}


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", WITH_MISSING_VALUES | WITHOUT)
def test_classifiers(name, classes):
    missing = name in WITH_MISSING_VALUES
    estimator = train((WITH_MISSING_VALUES | WITHOUT)[name](), classes, missing)
    x, _ = samples(300, 1, missing)
    assert_predicts_as_library(estimator, convert(estimator), x, tolerance=1e-4)


@pytest.mark.parametrize(
    ("estimator", "missing"),
    [
        (ensemble.RandomForestRegressor(9, **SEEDED), True),
        (lightgbm.LGBMRegressor(**LIGHT), True),
        (xgboost.XGBRegressor(n_estimators=30, n_jobs=1), True),
        (linear_model.Ridge(), False),
        (svm.SVR(), False),
        (svm.NuSVR(kernel="sigmoid", gamma=0.01), False),
        (svm.OneClassSVM(), False),
        (ensemble.IsolationForest(n_estimators=4, **SEEDED), False),
    ],
    ids=lambda value: type(value).__name__,
)
def test_regressors_and_outlier_detectors(estimator, missing):
    model = convert(train(estimator, 0, missing), target_opset={"": 18, "ai.onnx.ml": 3})
    assert_predicts_as_library(estimator, model, samples(300, 1, missing)[0], tolerance=1e-4)


def test_lightgbm_splits_on_sets_of_categories():
    x, value = samples(3000, 0, missing=True)
    x[:, 4] = np.arange(len(x)) % 45
    estimator = lightgbm.LGBMRegressor(**LIGHT, min_data_per_group=5, max_cat_threshold=12)
    estimator.fit(x, value + np.sin(x[:, 4] * 9) * 3, categorical_feature=[4])
    model = convert(estimator)
    assert b"BRANCH_EQ" in model.SerializeToString()
    x[::7, 4], x[::11, 4] = np.nan, 77
    assert_predicts_as_library(estimator, model, x)


def test_a_rows_scores_do_not_depend_on_its_batch_or_the_threads():
    model = convert(train(WITH_MISSING_VALUES["xgboost"](), 3, missing=True))
    x, _ = samples(1100, 2, missing=True)
    whole = tw.compile(model, threads=3).run({"X": x})["probabilities"]
    alone = tw.compile(model, threads=1)
    for rows in (slice(0, 0), slice(5, 6), slice(1000, 1100)):
        np.testing.assert_array_equal(alone.run({"X": x[rows]})["probabilities"], whole[rows])


def table(count, seed):
    x, value = samples(count, seed, missing=True)
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"height": x[:, 3], "girth": x[:, 2]})
    frame["soil"] = random.choice(["clay", "sand", "loam", f"peat {seed}"], count).astype(object)
    frame["slope"] = random.choice(["flat", "steep"], count).astype(object)
    frame["plot"] = random.integers(0, 5, count)
    return frame, WORDS[np.digitize(value + (frame["soil"] == "clay"), [-1, 0, 1])]


@pytest.mark.parametrize(
    "last", [linear_model.LogisticRegression(), WITH_MISSING_VALUES["forest"]()]
)
def test_a_pipeline_with_strings_in_and_out(last):
    numbers = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    columns = compose.make_column_transformer(
        (numbers, ["height", "girth"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["soil", "plot"]),
        (preprocessing.OrdinalEncoder(), ["slope"]),
    )
    frame, labels = table(300, 0)
    estimator = pipeline.make_pipeline(columns, preprocessing.Normalizer(), last).fit(frame, labels)
    frame, _ = table(100, 1)
    feeds = {name: frame[[name]].to_numpy() for name in frame}
    assert_predicts_as_library(estimator, skl2onnx.to_onnx(estimator, frame[:1]), frame, feeds)


def test_several_targets_give_a_sequence():
    x, value = samples(200, 0)
    estimator = multioutput.MultiOutputClassifier(linear_model.LogisticRegression())
    estimator.fit(x, np.stack([value > 0, np.digitize(value, [-1, 1])], axis=1))
    labels, shares = (
        tw.compile(convert(estimator, options={"zipmap": False})).run({"X": x}).values()
    )
    np.testing.assert_array_equal(labels, estimator.predict(x))
    for got, want in zip(shares, estimator.predict_proba(x), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_the_leaves_that_rows_reach():
    estimator = train(tree.DecisionTreeClassifier(max_depth=4), 3)
    x, _ = samples(50, 1)
    model = skl2onnx.to_onnx(estimator, x, options={"decision_leaf": True, "zipmap": False})
    *_, leaves = tw.compile(model).run({"X": x}).values()
    np.testing.assert_array_equal(leaves.ravel(), estimator.apply(x))


def test_a_dict_as_the_input():
    rows = [{"a": 1.0, "b": 2.0}, {"b": 1.0, "c": 5.0}, {"a": 3.0}, {"c": 1.0}]
    estimator = pipeline.make_pipeline(feature_extraction.DictVectorizer(), linear_model.Ridge())
    kind = DictionaryType(StringTensorType([1]), skl2onnx.common.data_types.FloatTensorType([1]))
    model = skl2onnx.to_onnx(estimator.fit(rows, [1, 2, 3, 5]), initial_types=[("X", kind)])
    for row in [{"c": 2.0, "unknown": 9.0, "a": -1.0}, {}]:
        assert_predicts_as_library(estimator, model, [row], {"X": row})


def test_a_session_describes_and_returns_what_onnx_runtimes_does():
    model = convert(train(linear_model.LogisticRegression(), 3, labels=WORDS)).SerializeToString()
    ours, theirs = tw.InferenceSession(model), onnxruntime.InferenceSession(model)
    described = [[(v.name, v.type, v.shape) for v in s.get_outputs()] for s in (ours, theirs)]
    assert described[0] == described[1]
    x, _ = samples(5, 1)
    (labels, shares), (want_labels, want_shares) = (s.run(None, {"X": x}) for s in (ours, theirs))
    assert (labels.dtype, labels.tolist()) == (want_labels.dtype, want_labels.tolist())
    assert shares == [pytest.approx(row, abs=1e-6) for row in want_shares]


def test_only_python_passes_strings(tmp_path, tilewright):
    x, _ = samples(5, 1)
    np.save(tmp_path / "x.npy", x)
    for name, labels in [("words", WORDS), ("numbers", np.array([7, 8, 9]))]:
        estimator = train(tree.DecisionTreeClassifier(max_depth=3), 3, labels=labels)
        (tmp_path / f"{name}.onnx").write_bytes(convert(estimator).SerializeToString())
    assert "output_label: tensor(string)" in tilewright("check words.onnx")
    for line in ["run words.onnx x.npy", "export words.onnx -o out"]:
        assert "'output_label' holds strings" in tilewright(line, status=1)
    tilewright("export numbers.onnx -o out")
    outputs = tw.load(tmp_path / "out").run({"X": x})
    assert outputs["output_probability.keys"].tolist() == [7, 8, 9]
    np.testing.assert_allclose(outputs["output_probability"], estimator.predict_proba(x), atol=1e-6)
