"""Forest fit, prediction and boosting beside their peers, as Markdown tables.

python -m benchmarks.trees [DATA_FOLDER] [--part forest|prediction|boosting] [--only TEXT]

Times are CPU seconds on one thread, so other work on the machine changes them little.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks import datasets
from benchmarks.contestants import BOOSTERS, FORESTS, OURS, PEER_TREES, SHALLOW, Predict
from benchmarks.datasets import Dataset, simulated
from benchmarks.measure import Cost, duration, in_child, measure_call, print_table
from deliverycli.protocol.candidates import Forest

ACCURATE = 1.02
"""A peer's time counts if its error is within this factor of the best peer's, or no worse than ours."""
USUAL_TREES, STEP = 100, 20
BATCHES = (1, 100, 100_000)
BOOSTING_PEERS = ("LightGBM", "scikit-learn")
"""YDF is left out of the fits, as it tries every threshold and takes many times as long."""
FITTED = (OURS, SHALLOW, *BOOSTING_PEERS)
SLOWEST_LIGHTGBM = 1000
"""Rows above which LightGBM is not asked for fully grown trees: its time grows as their leaves squared."""


@dataclass
class Shape:
    name: str
    load: Callable[[], Dataset]
    trees: tuple[int, int]
    """In a shallow forest and in a fully grown one."""
    boosts: bool = True
    predicts: bool = False

    @cached_property
    def parts(self) -> tuple[Dataset, Dataset]:
        return self.load().split()

    def error(self, predicted: np.ndarray) -> float:
        return float(np.abs(predicted - self.parts[1].target).mean())

    def forest(self, trees: int, max_depth: int | None) -> Forest:
        settings = {
            "features_per_split": -(-len(self.parts[0].levels) // 2),
            "min_leaf": 5 if max_depth else 1,
        }
        return Forest(name="forest", model="forest", trees=trees, max_depth=max_depth, **settings)


@dataclass(frozen=True)
class Run:
    cost: Cost
    error: float

    def __str__(self) -> str:
        return f"{duration(self.cost.seconds)}, {self.cost.megabytes:.0f} MB, {self.error:.4g}"


def shapes(folder: Path | None) -> list[Shape]:
    """Rows are those fitted on, and a quarter more held out. Speed was not tuned on the shapes marked *."""
    return [
        Shape("320 × 5", partial(simulated, 400, 5), (200, 200)),
        *([Shape("houses", partial(datasets.houses, folder), (100, 50), predicts=True)] if folder else []),
        *([Shape("bikes*", partial(datasets.bikes, folder), (100, 50), predicts=True)] if folder else []),
        Shape("flights", datasets.flights, (24, 8)),
        Shape("200,000 × 60", partial(simulated, 250_000, 60), (8, 2)),
        Shape("1,000,000 × 10", partial(simulated, 1_250_000, 10), (8, 2)),
        Shape("100,000 × 10, categories", partial(simulated, 125_000, 5, (10, 50, 200, 1000, 3000)), (24, 8)),
        Shape("3,000 × 300*", partial(simulated, 3_750, 300, seed=1), (40, 20)),
        Shape("50,000 × 25*", partial(simulated, 62_500, 22, (4, 12, 30), seed=2), (24, 8)),
        Shape("500,000 × 3*", partial(simulated, 625_000, 3, seed=3), (16, 4), boosts=False),
    ]


def timed_fit(shape: Shape, fit: Callable[[Dataset], Predict]) -> Run:
    def run() -> Run:
        fit(train.take(np.arange(300)))  # Loads code and starts threads.
        predict, cost = measure_call(lambda: fit(train))
        return Run(cost, shape.error(predict(test.matrix)))

    train, test = shape.parts
    return in_child(run)


def lead(runs: dict[str, Run]) -> float:
    """How many times faster we are than the fastest peer that is accurate."""
    peers = [run for name, run in runs.items() if name != OURS]
    limit = max(ACCURATE * min(run.error for run in peers), runs[OURS].error)
    return min(run.cost.seconds for run in peers if run.error <= limit) / runs[OURS].cost.seconds


def forest_peers(shape: Shape, max_depth: int | None) -> list[str]:
    too_slow = max_depth is None and len(shape.parts[0].target) > SLOWEST_LIGHTGBM
    return [name for name in FORESTS if not (too_slow and name == "LightGBM")]


def forest_rows(chosen: list[Shape]) -> Iterator[list[object]]:
    leads: dict[tuple[str, int | None], float] = {}
    for shape in chosen:
        cases = [
            (n, depth, forest_peers(shape, depth)) for n, depth in zip(shape.trees, (6, None), strict=True)
        ]
        if shape.trees[0] < USUAL_TREES:
            # Few trees suit the slow peers, but would time little more than LightGBM's binning.
            cases.insert(1, (USUAL_TREES, 6, [OURS, "LightGBM"]))
        for trees, depth, names in cases:
            settings = shape.forest(trees, depth)
            runs = {name: timed_fit(shape, partial(FORESTS[name], settings=settings)) for name in names}
            leads[shape.name, depth] = min(lead(runs), leads.get((shape.name, depth), np.inf))
            reference = runs.get("scikit-learn")
            excess = f"{runs[OURS].error / reference.error - 1:+.1%}" if reference else ""
            cells = [runs.get(name, "not run") for name in FORESTS]
            yield [shape.name, trees, depth or "full", *cells, excess, f"{lead(runs):.1f}×"]
    mean = f"{geometric_mean(leads.values()):.1f}×"
    yield ["Geometric mean, of the lower lead at each depth", *[""] * (len(FORESTS) + 3), mean]


def prediction_times(shape: Shape, fit: Callable[[Dataset], Predict]) -> list[float]:
    def run() -> list[float]:
        predict, times = fit(train), []
        for rows in BATCHES:
            batch = test.take(np.arange(rows) % len(test.target)).matrix
            times.append(measure_call(partial(predict, batch), enough=0.1)[1].seconds)
        return times

    train, test = shape.parts
    return in_child(run)


def prediction_models(shape: Shape) -> Iterator[tuple[str, dict[str, Callable[[Dataset], Predict]]]]:
    for trees, depth in ((100, 6), (30, None)):
        settings = shape.forest(trees, depth)
        fits = {name: partial(FORESTS[name], settings=settings) for name in forest_peers(shape, depth)}
        yield f"{trees} trees, depth {depth or 'full'}", fits
    curves = {name: learning_curve(shape, name) for name in BOOSTERS if name != SHALLOW}
    yield "200 boosted trees", {name: partial(boosted, name, 200) for name in curves}
    goal = ACCURATE * max(curve.min() for curve in curves.values())
    needed = trees_needed(curves, goal)
    counts = ", ".join(f"{name} {trees}" for name, trees in needed.items())
    yield (
        f"boosted to MAE {goal:.4g} ({counts})",
        {name: partial(boosted, name, needed[name]) for name in curves},
    )


def prediction_rows(chosen: list[Shape]) -> Iterator[list[object]]:
    for shape in (shape for shape in chosen if shape.predicts):
        for model, fits in prediction_models(shape):
            times = {name: prediction_times(shape, fit) for name, fit in fits.items()}
            for batch, rows in enumerate(BATCHES):
                cells = [duration(times[name][batch]) if name in times else "not run" for name in FORESTS]
                fastest = min(each[batch] for name, each in times.items() if name != OURS)
                yield [f"{shape.name}, {model}", f"{rows:,}", *cells, f"{fastest / times[OURS][batch]:.1f}×"]


def boosted(name: str, trees: int, data: Dataset) -> Predict:
    return BOOSTERS[name](data, trees).predict


def trees_needed(curves: dict[str, np.ndarray], goal: float) -> dict[str, int]:
    """The fewest with which each curve reaches `goal`, if it does."""
    return {name: STEP * (1 + int(np.argmax(c <= goal))) for name, c in curves.items() if c.min() <= goal}


def learning_curve(shape: Shape, name: str) -> np.ndarray:
    train, test = shape.parts
    fit = partial(BOOSTERS[name], train, PEER_TREES)
    return in_child(lambda: np.array([shape.error(stage) for stage in fit().stages(test.matrix, STEP)]))


def boosting_rows(chosen: list[Shape]) -> Iterator[list[object]]:
    """Each is timed with the fewest trees that come within 2% of the best that a peer does in 600."""
    for shape in (shape for shape in chosen if shape.boosts):
        curves = {name: learning_curve(shape, name) for name in FITTED}
        goal = ACCURATE * min(curves[name].min() for name in BOOSTING_PEERS)
        needed = trees_needed(curves, goal)
        runs = {name: timed_fit(shape, partial(boosted, name, trees)) for name, trees in needed.items()}
        cells = [f"{needed[name]} trees, {runs[name]}" if name in runs else "not reached" for name in FITTED]
        fastest = min(runs[name].cost.seconds for name in BOOSTING_PEERS if name in runs)
        leads = [
            f"{fastest / runs[name].cost.seconds:.1f}×" if name in runs else "" for name in (OURS, SHALLOW)
        ]
        yield [shape.name, f"{goal:.4g}", *cells, *leads]


PARTS = {
    "forest": (
        "Forest fit: time, peak memory, held-out MAE",
        ["Data", "Trees", "Depth", *FORESTS, "MAE against scikit-learn", "Lead"],
        forest_rows,
    ),
    "prediction": ("Prediction", ["Model", "Rows", *FORESTS, "Lead"], prediction_rows),
    "boosting": (
        "Boosting to the same error: time, peak memory, held-out MAE",
        ["Data", "MAE to reach", *FITTED, "Lead", "Lead at depth 4"],
        boosting_rows,
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="holds kc_house_data.csv and hour.csv")
    parser.add_argument("--part", choices=PARTS)
    parser.add_argument("--only", default="", help="run the shapes whose name holds this text")
    arguments = parser.parse_args()
    chosen = [shape for shape in shapes(arguments.folder) if arguments.only in shape.name]
    if not chosen:
        parser.error(f"no shape's name holds {arguments.only!r}")
    BOOSTERS[OURS](simulated(300, 5), 1)  # Loads the kernels once for all the children.
    print("CPU time on one thread. Speed was not tuned on the shapes marked *.")
    for part in [arguments.part] if arguments.part else PARTS:
        title, header, rows = PARTS[part]
        print_table(title, header, rows(chosen))


if __name__ == "__main__":
    main()
