"""docs/architecture.md quotes what the compiler prints, and names files that exist."""

import re
from pathlib import Path

import onnx
import pytest
from models import make_model, normal

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/architecture.md").read_text()


def find(pattern):
    return re.search(pattern, PAGE, re.DOTALL)[1]


def squeezed_lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.parametrize("stage", ["graph", "why", "schedule", "lowered", "plan", "asm"])
def test_a_listing_is_what_the_compiler_prints(stage, tilewright, tmp_path):
    """Its lines come in the same order, and "..." stands for any text."""
    weights = {"w": normal(32, 8, 3, 3), "b": normal(32)}
    onnx.save(make_model(find(r"```onnx\nlayer (.*?)```"), weights), tmp_path / "layer.onnx")
    output = tilewright(find(r"`tilewright (show layer\.onnx .*?)`").replace("STAGE", stage))
    printed = iter(squeezed_lines(output))
    for line in squeezed_lines(find(rf"```text\n--stage {stage}\n(.+?)```")):
        pattern = ".*".join(map(re.escape, line.split("...")))
        assert line == "..." or any(re.fullmatch(pattern, each) for each in printed), line


def test_the_paths_exist():
    quoted = re.findall(r"`((?:src|tests|docs|scripts|cmake|\.ci)/[^`]*)`", PAGE)
    linked = [f"docs/{path}" for path in re.findall(r"\]\(([^)#]+)", PAGE)]
    assert quoted and linked
    assert [path for path in quoted + linked if not (ROOT / path).exists()] == []
