"""Follows a wide target, such as a plume, from its points to where it fades out.

Its faint edges are not clear enough to count as unmarked targets, yet they score far above the
ground. Left among the held-out background, they would lift the thresholds over the target itself.
"""

from itertools import product

import numpy as np
import torch

from hyperswath_core.arrays import Array
from hyperswath_train.data.bags import Bags
from hyperswath_train.data.separation import CLEAR_SIGMAS, TargetSeparation
from hyperswath_train.recipes import BAG_PIXELS, BAG_SIDE

LEAST_TILES = 10  # a target is wide if it fills this many tiles that touch each other
MOST_TILES = 10_000  # no more are read, for each class

Tile = tuple[int, int, int]  # the scene, line and sample of a background bag's first pixel


def on_wide_target(bags: Bags, separation: TargetSeparation, best: Array) -> Array:
    """Return which held-out bags lie on or beside a wide target.

    `best` holds the index of each point's best positive bag.
    """
    covered: set[Tile] = set()
    for class_id, in_class in enumerate(bags.labels.T):
        middles = bags.positive_corners[best[in_class[best]]] + [0, BAG_SIDE // 2, BAG_SIDE // 2]
        seen: set[Tile] = set()
        for scene, line, sample in (middles - middles % BAG_SIDE * [0, 1, 1]).tolist():
            filled = _follow(bags, separation, class_id, (scene, line, sample), seen)
            if len(filled) >= LEAST_TILES:
                covered |= _with_neighbours(filled)
    return np.array([tuple(corner) in covered for corner in bags.held_out_corners.tolist()], bool)


def _follow(
    bags: Bags, separation: TargetSeparation, class_id: int, start: Tile, seen: set[Tile]
) -> list[Tile]:
    """Return the tiles that the target fills, and that join up with `start` or its neighbours.

    The tiles that were read are added to `seen`, and are not read again.
    """
    filled: list[Tile] = []
    newest = [start]
    while len(seen) < MOST_TILES and (tiles := sorted(_with_neighbours(newest) - seen)):
        seen.update(tiles)
        spectra = torch.from_numpy(bags.training_scenes.cut(np.array(tiles), BAG_SIDE))
        response = (spectra - separation.mean) @ separation.filters[:, class_id]
        clear = (response > CLEAR_SIGMAS * separation.noise[class_id]).sum((1, 2)).tolist()
        newest = [tile for tile, count in zip(tiles, clear, strict=True) if count > BAG_PIXELS / 2]
        filled += newest
    return filled


def _with_neighbours(tiles: list[Tile]) -> set[Tile]:
    steps = list(product((-BAG_SIDE, 0, BAG_SIDE), repeat=2))
    return {(scene, y + down, x + across) for scene, y, x in tiles for down, across in steps}
