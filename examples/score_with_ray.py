"""Label a folder of images on a Ray cluster: `python examples/score_with_ray.py FOLDER`.

The model is pickled and sent to each worker, which compiles it for its own CPU or finds it in its
own cache. A local cluster is started unless RAY_ADDRESS names one, whose machines must all see the
folder. Needs the `ray` extra.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import classify
import numpy as np
import ray
from numpy.typing import NDArray

import tilewright as tw

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".webp"}
Batch = dict[str, NDArray[Any]]


class Scorer:
    def __init__(self, model: tw.Model) -> None:
        self.model = model

    def __call__(self, batch: Batch) -> Batch:
        images = np.concatenate([classify.load_photograph(path) for path in batch["item"]])
        (scores,) = self.model.run({"image": images}).values()
        return {"path": batch["item"], "label": scores.argmax(1), "score": scores.max(1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    paths = [str(path) for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES]
    if not paths:
        parser.error(f"there are no images in {folder}")
    source, labels = classify.download()
    # Ray gives each worker one CPU.
    model = tw.compile(source, threads=1)

    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray.cloudpickle.register_pickle_by_value(classify)
    ray.init()
    workers = min(int(ray.cluster_resources()["CPU"]), len(paths))
    scored = ray.data.from_items(paths).map_batches(
        Scorer,
        fn_constructor_args=[model],
        batch_size=8,
        num_cpus=1,
        compute=ray.data.ActorPoolStrategy(size=workers),
    )
    for row in sorted(scored.take_all(), key=lambda row: row["path"]):
        name = Path(row["path"]).relative_to(folder)
        print(f"{name}: {labels[str(row['label'])]} ({row['score']:.1%})")


if __name__ == "__main__":
    main()
