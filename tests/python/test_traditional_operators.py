"""The corners of ai.onnx.ml that converters seldom reach, and strings."""

import numpy as np
import onnx
import pytest
from models import assert_close, f32, i64, normal, reference
from onnx import helper

import tilewright as tw

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
EDGES = [-np.inf, -1, -0.0, 0.0, 1e-45, 0.1, 1, np.nextafter(f32(1), f32(2)), 2, np.inf, np.nan]
STRING = onnx.TensorProto.STRING


def ml_model(operator, x, outputs=(0,), version=3, **attributes):
    """`outputs` has the element type of each, where the file must declare it."""
    names = [f"y{at}" for at in range(len(outputs))]
    node = helper.make_node(operator, ["x"], names, domain="ai.onnx.ml", **attributes)
    given = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
    results = [
        helper.make_tensor_value_info(name, code, None) if code else onnx.ValueInfoProto(name=name)
        for name, code in zip(names, outputs, strict=True)
    ]
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid("ai.onnx.ml", version)]
    graph = helper.make_graph([node], "g", [given], results)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def check(operator, x, outputs=(0,), **attributes):
    model = ml_model(operator, x, outputs, **attributes)
    results = tw.compile(model).run({"x": x}).values()
    for got, want in zip(results, reference(model, {"x": x}), strict=True):
        assert_close(got, want)


def random_forest(seed, votes, targets, thresholds=EDGES[:-1]):
    random = np.random.default_rng(seed)
    nodes, leaves = [], []
    for tree in range(random.integers(1, 20)):
        count = 1
        for node in range(100):
            if node == count:
                break
            is_leaf = count > 30 or random.random() < 0.25
            mode = "LEAF" if is_leaf else random.choice(MODES)
            test = (random.integers(3), float(random.choice(thresholds)), random.integers(2))
            nodes.append(
                (tree, node, mode, *test, count * (not is_leaf), (count + 1) * (not is_leaf))
            )
            count += 0 if is_leaf else 2
            chosen = range(targets) if seed % 2 else [tree % targets]
            leaves += [(tree, node, at, random.normal()) for at in chosen if is_leaf]
    names = "treeids nodeids modes featureids values missing_value_tracks_true"
    names = [f"nodes_{name}" for name in [*names.split(), "truenodeids", "falsenodeids"]]
    names += [f"{votes}_{name}" for name in ["treeids", "nodeids", "ids", "weights"]]
    columns = [*zip(*nodes, strict=True), *zip(*leaves, strict=True)]
    return {name: np.array(column).tolist() for name, column in zip(names, columns, strict=True)}


def edge_rows(dtype=np.float32):
    return np.random.default_rng(0).choice(EDGES, (200, 3)).astype(dtype)


def walk(forest, row, targets, combine):
    """The specification, followed one node at a time."""
    column = {name.split("_", 1)[1]: v for name, v in forest.items() if name.startswith("nodes")}
    position = {
        key: at for at, key in enumerate(zip(column["treeids"], column["nodeids"], strict=True))
    }
    tests = dict(
        zip(
            MODES,
            [np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal],
            strict=True,
        )
    )
    reached = set()
    for tree in set(column["treeids"]):
        at = position[tree, 0]
        while column["modes"][at] != "LEAF":
            x = row[column["featureids"][at]]
            passes = tests[column["modes"][at]](float(x), float(f32(column["values"][at])))
            passes |= np.isnan(x) and bool(column["missing_value_tracks_true"][at])
            at = position[tree, column["truenodeids" if passes else "falsenodeids"][at]]
        reached.add((tree, column["nodeids"][at]))
    votes = [[] for _ in range(targets)]
    ballots = (forest[f"target_{name}"] for name in ["treeids", "nodeids", "ids", "weights"])
    for tree, node, target, weight in zip(*ballots, strict=True):
        if (tree, node) in reached:
            votes[target].append(weight)
    return [combine(each) if each else 0 for each in votes]


@pytest.mark.parametrize("seed", range(12))
def test_trees_of_every_mode_on_special_values(seed):
    targets = 1 + seed % 5
    name, combine = [("SUM", sum), ("MIN", min), ("MAX", max)][seed % 3]
    forest = random_forest(seed, "target", targets, EDGES)
    x = edge_rows(np.float64 if seed % 4 == 3 else np.float32)
    model = ml_model(
        "TreeEnsembleRegressor", x, n_targets=targets, aggregate_function=name, **forest
    )
    want = f32([walk(forest, row, targets, combine) for row in x])
    assert_close(tw.compile(model).run({"x": x})["y0"], want)


@pytest.mark.parametrize("link", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
def test_tree_classifiers_with_each_link(link):
    forest = random_forest(1, "class", 3)
    labels = {"classlabels_strings": ["a", "b", "c"], "base_values": [0.1, 0.2, -0.3]}
    check(
        "TreeEnsembleClassifier",
        normal(50, 3),
        (STRING, 0),
        post_transform=link,
        **labels,
        **forest,
    )


def test_trees_that_test_few_of_many_features():
    forest = random_forest(5, "target", 1)
    forest["nodes_featureids"] = [7 + 40 * feature for feature in forest["nodes_featureids"]]
    check("TreeEnsembleRegressor", normal(9, 100), n_targets=1, **forest)


def test_averaged_trees():
    forest = random_forest(3, "target", 2)
    check(
        "TreeEnsembleRegressor", normal(9, 3), n_targets=2, aggregate_function="AVERAGE", **forest
    )


def test_a_set_with_more_members_than_a_word_has_bits():
    x = f32([*range(-1, 100), np.nan])[:, None]
    members = [*range(0, 90, 2), np.nan, *range(0, 99, 3), np.nan]
    tensors = {
        "nodes_modes": np.uint8([6, 6]),
        "nodes_splits": f32([0, 0]),
        "membership_values": f32(members),
        "leaf_weights": f32([1, 2, 3]),
    }
    lists = {
        "nodes_featureids": [0, 0],
        "nodes_trueleafs": [1, 1],
        "nodes_truenodeids": [0, 1],
        "nodes_falseleafs": [0, 1],
        "nodes_falsenodeids": [1, 2],
        "nodes_missing_value_tracks_true": [0, 1],
        "leaf_targetids": [0, 0, 0],
        "tree_roots": [0],
    }
    tensors = {name: onnx.numpy_helper.from_array(array) for name, array in tensors.items()}
    model = ml_model("TreeEnsemble", x, version=5, n_targets=1, **tensors, **lists)
    is_second = np.isin(x, range(0, 99, 3)) | np.isnan(x)
    want = np.where(np.isin(x, range(0, 90, 2)), 1, np.where(is_second, 2, 3))
    np.testing.assert_array_equal(tw.compile(model).run({"x": x})["y0"], want)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": lambda ids: [0] * len(ids)}, "form a cycle"),
        ({"nodes_falsenodeids": lambda ids: [999] * len(ids)}, "no node with the id 999"),
        ({"nodes_featureids": lambda ids: [3] * len(ids)}, "feature 3, but a row has only 3"),
        ({"nodes_values": lambda values: values[1:]}, "'nodes_values' has"),
        ({"nodes_modes": lambda modes: ["BRANCH"] * len(modes)}, "unknown mode 'BRANCH'"),
        ({"target_ids": lambda ids: [1] * len(ids)}, "target 1, but there are 1"),
    ],
)
def test_damaged_trees_are_refused(change, message):
    forest = random_forest(1, "target", 1)
    forest |= {name: edit(forest[name]) for name, edit in change.items()}
    with pytest.raises(tw.Error, match=message):
        tw.compile(ml_model("TreeEnsembleRegressor", normal(2, 3), n_targets=1, **forest))


def test_linear_models():
    weights = {"coefficients": normal(6).tolist(), "intercepts": [0.5, 0.4]}
    check(
        "LinearRegressor", normal(4, 3, scale=0.05), targets=2, post_transform="PROBIT", **weights
    )
    check("LinearClassifier", i64([1, -2, 3]), (0, 0), classlabels_ints=[4, 2], **weights)
    machine = {"rho": [0.5], "kernel_params": [0.0] * 3, "n_supports": 0}
    check("SVMRegressor", normal(4, 6), coefficients=weights["coefficients"], **machine)


def test_feature_operators():
    x = f32([[1, np.nan, -3], [0, 0, 0], [np.nan, 5, 2]])
    check("Imputer", x, imputed_value_floats=[7.0, 8.0, 9.0], replaced_value_float=np.nan)
    check("Imputer", i64([[1, 0]]), imputed_value_int64s=[5], replaced_value_int64=0)
    check("Scaler", i64([[1, 2], [3, 4]]), offset=[1.0], scale=[0.5])
    check("FeatureVectorizer", i64([[1, 2], [3, 4]]), inputdimensions=[3])
    for norm in ["MAX", "L1", "L2"]:
        check("Normalizer", np.nan_to_num(x), norm=norm)


def test_encoders():
    words = np.array([["b", "", "unseen"], ["é", "b", "a"]], object)
    keys = ["b", "é", "", "a"]
    check("LabelEncoder", words, keys_strings=keys, values_floats=[1.0, 2.0, 3.0, 4.0])
    check("LabelEncoder", words, (STRING,), keys_strings=keys, values_strings=list("wxyz"))
    check("LabelEncoder", words, version=1, classes_strings=keys, default_int64=9)
    check(
        "LabelEncoder",
        f32(EDGES),
        version=4,
        keys_floats=[np.nan, 0.0, 2.0],
        values_int64s=[5, 6, 7],
    )
    check("CategoryMapper", i64([3, 1, 8]), (STRING,), cats_strings=keys, cats_int64s=[1, 2, 3, 4])
    check("OneHotEncoder", words, cats_strings=keys)
    check(
        "OneHotEncoder", np.array(["a", 7, None, np.nan], object), cats_strings=["nan", "7", "None"]
    )
    check("OneHotEncoder", f32([2, 5, 7.5, np.nan]), cats_int64s=[7, 2, 0])
    strict = tw.compile(ml_model("OneHotEncoder", words, cats_strings=keys, zeros=0))
    with pytest.raises(tw.Error, match="in none of its categories"):
        strict.run({"x": words})


def text_model(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 19]> g {graph}')


def test_strings_that_the_model_does_not_know_are_moved_and_compared():
    model = tw.compile(
        text_model("""(string[n] a, string[n] b) => (bool[n] same, string[m] all) {
            same = Equal(a, b)
            known = Constant<value_strings = ["k"]>()
            chosen = Where(same, known, b)
            all = Concat<axis = 0>(a, chosen)
        }""")
    )
    assert model.inputs[0] == ("a", "string", ["n"])
    same, everything = model.run(
        {"a": np.array(["p", "q\0r", "k"]), "b": ["p", "q", "猫"]}
    ).values()
    assert same.tolist() == [True, False, False]
    assert everything.tolist() == ["p", "q\0r", "k", "k", "q", "猫"]
    with pytest.raises(tw.Error, match="strings in input 'a', but got 1"):
        model.run({"a": [1], "b": ["1"]})


def test_a_sequence_of_strings():
    graph = (
        """(string[2] a, string[1] b) => (seq(string[n]) both) { both = SequenceConstruct(a, b) }"""
    )
    both = tw.compile(text_model(graph)).run({"a": ["p", "q"], "b": ["r"]})["both"]
    assert [item.tolist() for item in both] == [["p", "q"], ["r"]]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("(string[2] x) => (string[2] y) { y = Add(x, x) }", "given strings"),
        ("(string[2] x) => (int64[2] y) { y = Cast<to = 7>(x) }", "between strings and numbers"),
        ("(int64[2] x) => (string[2] y) { y = Cast<to = 8>(x) }", "between strings and numbers"),
        ("(string[2] x, int64[2] i) => (bool[2] y) { y = Equal(x, i) }", "1 must hold strings"),
        ("(string[2] x) => (int64[2] y) { y = Identity(x) }", "declares it as tensor.int64"),
        ("(string[2] x) => (string[2] y) { y = StringNormalizer(x) }", "StringNormalizer"),
    ],
)
def test_codes_never_pass_for_numbers(graph, message):
    with pytest.raises(tw.Error, match=message):
        tw.compile(text_model(graph))
