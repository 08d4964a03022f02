"""The paper's simulated ASTER experiment: one material of a library is mixed into the others.

The simulated scene is a grid of bags, which are 5 x 5 patches of pixels. Cover is the share of a
target pixel that the target material fills.
"""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.labels.marks import name_key
from hyperswath_core.labels.points import Point
from hyperswath_core.progress import Progress
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.table import Table
from hyperswath_runtime.adaptation.flight import Flight
from hyperswath_runtime.detector import Detector
from hyperswath_train.build import build_model
from hyperswath_train.evaluation.classical_detectors import matched_filter
from hyperswath_train.evaluation.metrics import auc
from hyperswath_train.recipes import BAG_PIXELS, BAG_SIDE, Recipe

ROWS, COLUMNS, POSITIVE_BAGS = 50, 20, 300
NOISE_DB = 30
MOST_TARGET_PIXELS = 4  # in a bag
# The paper's AUC in Pixel Mode and in Context Mode, for each mean cover.
PUBLISHED = {0.1: (0.925, 0.938), 0.2: (0.960, 0.971), 0.3: (0.983, 0.990)}


@dataclass(frozen=True, eq=False)
class Library:
    """The spectra of the target material and of the background materials."""

    target: Array  # (bands,)
    others: Array  # (materials, bands)

    @classmethod
    def read(cls, path: Path, target: str) -> "Library":
        """Read a CSV file that has a row of names and then one row per band.

        The first column holds the wavelengths.
        """
        try:
            names, *rows = filter(any, csv.reader(path.read_text("utf-8-sig").splitlines()))
            spectra = np.array(rows, float).reshape(len(rows), len(names))[:, 1:].T
        except ValueError as error:
            raise InputError(
                f"{path} is not a comma-separated table of spectra: {error}"
            ) from error
        chosen = np.array([name_key(name) == name_key(target) for name in names[1:]])
        if chosen.sum() != 1 or len(chosen) < 3 or not np.isfinite(spectra).all():
            raise InputError(
                f"{path} must hold finite spectra of {target!r} and of two or more other "
                f"materials; it has {', '.join(names[1:])}."
            )
        return cls(spectra[chosen][0], spectra[~chosen])


def simulate(
    library: Library, cover: float, rng: np.random.Generator, shuffle: bool
) -> tuple[Array, Array]:
    """Return a cube of 1,000 bags side by side, and the mask of its target pixels.

    Unless `shuffle` is set, the bags that hold a target come first.
    """
    shape = ROWS * COLUMNS, BAG_PIXELS
    spectra = rng.dirichlet(np.ones(len(library.others)), shape) @ library.others
    mask = rng.random(shape).argsort(1) < rng.integers(1, MOST_TARGET_PIXELS + 1, (shape[0], 1))
    mask[POSITIVE_BAGS:] = False
    mask = rng.permutation(mask) if shuffle else mask
    share = mask * rng.beta(2, 2 * (1 - cover) / cover, shape)
    spectra += share[..., None] * (library.target - spectra)
    spectra += rng.normal(0, np.sqrt(np.mean(spectra**2) / 10 ** (NOISE_DB / 10)), spectra.shape)

    def lay_out(bags: Array) -> Array:
        tiled = bags.reshape(ROWS, COLUMNS, BAG_SIDE, BAG_SIDE, -1).swapaxes(1, 2)
        return tiled.reshape(ROWS * BAG_SIDE, COLUMNS * BAG_SIDE, -1)

    return lay_out(spectra).astype(np.float32), lay_out(mask)[..., 0]


def aster_accuracy(
    library: Library, recipe: Recipe, seeds: Sequence[int], progress: Progress
) -> Table:
    """Tabulate both modes' AUC beside the paper's, and a matched filter's on the true spectrum."""
    middles = BAG_SIDE * np.array(np.divmod(np.arange(POSITIVE_BAGS), COLUMNS)).T + BAG_SIDE // 2
    points, rows = [Point(*middle) for middle in middles.tolist()], list[dict[str, object]]()
    for cover, published in PUBLISHED.items():
        aucs = []
        for seed in seeds:
            rng = np.random.default_rng([seed, round(100 * cover)])
            training, _ = simulate(library, cover, rng, shuffle=False)
            cube, mask = simulate(library, cover, rng, shuffle=True)
            model = build_model([Scene(Path("simulated"), training)], points, recipe, seed)
            flight = Flight(Detector(model), cube)
            background = BackgroundStats.fit(training[POSITIVE_BAGS // COLUMNS * BAG_SIDE :])
            z, target = (
                (x - background.mean) @ background.whitener() for x in (cube, library.target)
            )
            maps = (
                flight.score("pixel")[0][..., 0],
                flight.score("context")[0][..., 0],
                matched_filter(z, target),
            )
            aucs.append([auc(scores[mask], scores[~mask]) for scores in maps])
            progress(len(rows) * len(seeds) + len(aucs), len(PUBLISHED) * len(seeds))
        pixel, context, oracle = np.mean(aucs, 0).tolist()
        rows.append(
            {"mean cover": cover, "Pixel Mode": pixel, "published Pixel": published[0]}
            | {
                "Context Mode": context,
                "published Context": published[1],
                "MF, true spectrum": oracle,
            }
            | {"met": pixel > published[0] and context > published[1] and pixel >= oracle - 0.005}
        )
    return Table(f"AUC with the {recipe.name} recipe, mean of {len(seeds)} seeds", rows)
