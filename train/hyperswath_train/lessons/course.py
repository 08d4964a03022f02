"""Joins all that a model is to learn into one list of scenes and one of points."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.labels.points import Point
from hyperswath_core.model.model import Model, TargetKind, TrainingMemory
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.spectra.spectrum import Spectrum
from hyperswath_train.data.bags import LEAST_BACKGROUND, bags_at, scene_index, tiling_corners
from hyperswath_train.data.givens import Givens
from hyperswath_train.data.training_scenes import TrainingScenes
from hyperswath_train.lessons.from_spectra import as_the_camera_sees, at_several_covers
from hyperswath_train.lessons.matches import find_matches
from hyperswath_train.lessons.planting import made_up_scene, planted, planted_points
from hyperswath_train.recipes import BAG_SIDE

log = logging.getLogger(__name__)

GROUND_TILES = 1000  # of 5 x 5 pixels, that stand for the scenes' ground
# The earlier ground is repeated, at most MOST_REPEATS times, to be this share of the new ground.
EARLIER_SHARE, MOST_REPEATS = 0.5, 16
UNKNOWN_SPILL = 0.125  # for a class that no real pixel shows; see `TargetSeparation.spill`
PLANTED, REMEMBERED = "<the planted spectra>", "<the earlier model>"


@dataclass(frozen=True)
class Lessons:
    """What a model may learn from, besides scenes and points."""

    spectra: Sequence[Spectrum] = ()
    not_targets: Sequence[Point] = ()  # ground that is no class's target
    not_target_spectra: Sequence[Spectrum] = ()
    earlier: Model | None = None  # a model whose lessons are kept
    clear_scenes: int = 0  # this many of the last scenes are known to hold no target

    def __bool__(self) -> bool:
        return bool(self.spectra or self.not_targets or self.not_target_spectra or self.earlier)


@dataclass(frozen=True)
class Course:
    """The user's scenes and points, with made-up ones that stand for the other lessons.

    The user's points come first, and then the matches that were found for the spectra.
    """

    scenes: Sequence[Scene]
    points: Sequence[Point]
    givens: Givens


def plan_course(
    scenes: Sequence[Scene], points: Sequence[Point], lessons: Lessons, seed: int
) -> Course:
    if not lessons:
        return Course(scenes, points, Givens())
    earlier, rng = lessons.earlier, np.random.default_rng(seed)
    points, not_targets = (_with_scene_paths(x, scenes) for x in (points, lessons.not_targets))
    searched = range(bool(earlier), bool(earlier) + len(scenes) - lessons.clear_scenes)
    scenes = [*([_remembered_ground(earlier, scenes)] if earlier else []), *scenes]
    training_scenes, first = TrainingScenes(scenes), scenes[0]
    ground = training_scenes.cut(tiling_corners(scenes, BAG_SIDE, GROUND_TILES, rng), BAG_SIDE)
    if len(ground := ground[np.isfinite(ground[..., 0])]) < LEAST_BACKGROUND:
        raise InputError(f"Training needs at least {LEAST_BACKGROUND} valid pixels of ground.")

    used, matches, targets = training_scenes.used, [], list[tuple[str, Array]]()
    known_ground = []
    if given := [*lessons.spectra, *lessons.not_target_spectra]:
        spectra, covered = as_the_camera_sees(given, training_scenes, ground)
        used, ground = used[covered], ground[:, covered]
        ground_labels = dict.fromkeys(x.label for x in lessons.not_target_spectra)
        known_ground = [spectra.pop(label) for label in ground_labels]
        targets = [(label, at_several_covers(x, ground)) for label, x in spectra.items()]
        if searched and spectra:
            means, stats = {k: x.mean(0) for k, x in spectra.items()}, BackgroundStats.fit(ground)
            matches = find_matches(training_scenes, searched, covered, means, stats, rng)
        matches = _clear_of(matches, not_targets, training_scenes)
    if earlier:
        targets = [*_remembered_targets(earlier, used), *targets]
        known_ground += _remembered_not_targets(earlier, used)
        if lost := len(earlier.student.used) - len(used):
            log.warning("%d of the earlier model's bands are no longer used.", lost)
    labels = [label for label, of_class in targets for _ in of_class]
    if targets:
        pixels = planted(np.concatenate([of_class for _, of_class in targets]), ground, rng)
        scenes.append(made_up_scene(PLANTED, pixels, first.bands, first.cube.shape[2], used))
    known = (*(earlier.classes if earlier else ()), *(point.label for point in points), *labels)
    classes = tuple(dict.fromkeys(known))
    spill = dict(zip(earlier.classes, _memory(earlier).spill, strict=True)) if earlier else {}
    givens = Givens(
        classes=classes,
        marked=len(points),
        kind=_kind(lessons, len(classes)),
        spill=np.array([spill.get(name, UNKNOWN_SPILL) for name in classes]),
        not_targets=not_targets,
        not_target_spectra=known_ground,
    )
    return Course(scenes, [*points, *matches, *planted_points(labels, PLANTED)], givens)


def _with_scene_paths(points: Sequence[Point], scenes: Sequence[Scene]) -> list[Point]:
    """Make each point name its scene, as it must once made-up scenes are added."""
    return [replace(x, scene=str(scenes[scene_index(x, scenes)].path)) for x in points]


def _clear_of(points: list[Point], marks: Sequence[Point], scenes: TrainingScenes) -> list[Point]:
    """Return the points that lie in no bag of the marks."""
    if not marks:
        return points
    corners = bags_at(scenes, marks)[0]
    offsets = ([scene_index(x, scenes.scenes), x.line, x.sample] - corners for x in points)
    inside = (((x >= 0) & (x < [1, BAG_SIDE, BAG_SIDE])).all(1).any() for x in offsets)
    return [point for point, is_marked in zip(points, inside, strict=True) if not is_marked]


def _kind(lessons: Lessons, classes: int) -> TargetKind | None:
    prior = lessons.earlier.adaptation if lessons.earlier else None
    if lessons.spectra or (prior and prior.kind == "spectrum"):
        return "spectrum"
    return prior.kind if prior and classes == 1 else None


def _memory(model: Model) -> TrainingMemory:
    if not model.memory:
        raise InputError(
            "This model cannot be added to, because it is of the `paper` recipe or from before "
            "release 0.4.0. Train a new one from its scenes."
        )
    return model.memory


def _remembered_ground(model: Model, scenes: Sequence[Scene]) -> Scene:
    """Return the model's sample of its ground. As the first scene, it keeps the model's bands."""
    ground, student = _memory(model).ground, model.student
    new_pixels = sum(scene.cube.shape[0] * scene.cube.shape[1] for scene in scenes)
    repeats = np.clip(round(EARLIER_SHARE * new_pixels / len(ground)), 1, MOST_REPEATS)
    pixels = np.resize(ground, (repeats * len(ground) // BAG_SIDE, BAG_SIDE, ground.shape[1]))
    return made_up_scene(REMEMBERED, pixels, model.bands, student.bands, student.used)


def _remembered_targets(model: Model, used: Array) -> list[tuple[str, Array]]:
    prior = model.adaptation
    assert prior
    marked = prior.marked[:, np.isin(model.student.used, used)]
    return [(name, marked[prior.marked_classes == k]) for k, name in enumerate(model.classes)]


def _remembered_not_targets(model: Model, used: Array) -> list[Array]:
    spectra = model.adaptation.not_targets if model.adaptation else None
    return [] if spectra is None else [spectra[:, np.isin(model.student.used, used)]]
