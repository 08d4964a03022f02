"""Trains the student and the teacher on bags, which are labelled 5 x 5 patches of pixels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.model.model import TargetKind
from hyperswath_core.model.student import Student
from hyperswath_core.progress import Progress, no_progress
from hyperswath_core.scenes.background import BackgroundStats
from hyperswath_train.data.bags import LEAST_BACKGROUND, Bags
from hyperswath_train.data.batches import Batches
from hyperswath_train.data.first_guess import FirstGuess, first_guess
from hyperswath_train.data.implants import Implants
from hyperswath_train.data.marked_targets import MarkedTargets, TargetSpectra, target_spectra
from hyperswath_train.data.not_targets import not_target_spectra
from hyperswath_train.data.pixels import TrainingPixels
from hyperswath_train.data.separation import TargetSeparation, separate
from hyperswath_train.data.target_kinds import INPUT_RIDGE, as_patch, kind_of, without_suspects
from hyperswath_train.fitting.distillation import distil, train_teacher
from hyperswath_train.fitting.hypergraph_loop import Trainer
from hyperswath_train.fitting.left_out import found_when_left_out
from hyperswath_train.fitting.wide_targets import on_wide_target
from hyperswath_train.networks.hypergraph_context import ContextNet
from hyperswath_train.networks.neighbours import NeighbourNet
from hyperswath_train.networks.student import fold
from hyperswath_train.recipes import EnsembleRecipe, Recipe
from hyperswath_train.vectors import length


@dataclass(frozen=True, eq=False)
class FittedNetworks:
    """The trained networks, with the intermediate results that assembling a model needs."""

    recipe: Recipe
    student: Student
    context: ContextNet | NeighbourNet
    background: BackgroundStats
    guess: FirstGuess
    separation: TargetSeparation
    kind: TargetKind
    targets: list[TargetSpectra]  # one for each class
    found: dict[int, bool]  # by group: whether the other points find a point that is left out
    on_wide_target: Array  # (held-out bags,)
    ground: Array  # the pixels that `background` describes
    not_targets: Array | None


def fit(
    bags: Bags,
    bands: int,
    recipe: Recipe,
    seed: int,
    device: str = "cpu",
    progress: Progress = no_progress,
) -> FittedNetworks:
    """Prepare the training data, run the loop, and return the networks on the CPU.

    `bands` is the number of bands in the first scene, unused ones included.
    """
    implanting = isinstance(recipe, EnsembleRecipe)
    with _reproducible(seed, device):
        pixels = TrainingPixels.of(bags)
        guess = first_guess(bags, pixels)
        guess.trust[torch.from_numpy(~bags.is_real)] = 1  # a planted spectrum is known to be right
        separation = separate(bags, pixels, guess)
        marked = [MarkedTargets.of(bags, guess, separation, k) for k in range(len(bags.classes))]
        # The other kinds change how the input is whitened, which all classes share.
        kind = bags.givens.kind or (
            kind_of(bags, pixels, marked[0]) if implanting and len(marked) == 1 else "alike"
        )
        not_targets = not_target_spectra(bags, guess, separation)
        if kind == "patch":
            separation = as_patch(bags, pixels, guess, separation, marked[0])
        elif kind == "spectrum":
            separation = without_suspects(pixels, separation, marked)
        usable = separation.clean if implanting else pixels.outside
        if usable.sum() < LEAST_BACKGROUND:
            raise InputError("Nearly all of the scene looks like the target; add some background.")
        background, ground = pixels.background(usable), pixels.sample(usable)
        transform = _input_transform(background, ground, recipe, kind)
        targets = [target_spectra(of_class, kind, background, ground) for of_class in marked]
        mean = background.mean.astype(np.float32)
        as_tensor = partial(torch.tensor, dtype=torch.float32, device=device)
        affine = as_tensor(mean), as_tensor(transform)
        x = (pixels.spectra.to(device) - affine[0]) @ affine[1]
        chances = guess.pick.sum(1) * (guess.trust if implanting else 1)
        batches = Batches(bags, pixels, x, usable, chances, recipe.batch_bags)
        context: ContextNet | NeighbourNet
        if isinstance(recipe, EnsembleRecipe):
            labels = torch.from_numpy(bags.labels).to(device)
            marked_ground = None if not_targets is None else as_tensor(not_targets)
            implants = Implants(pixels, separation, labels, *affine, kind, marked_ground)
            distance = _median_distance(targets[0].marked, background, transform)
            teacher = train_teacher(recipe.for_kind(kind), batches, implants, distance, progress)
            net, directions = distil(recipe, teacher, implants)
            transform = transform @ directions.double().cpu().numpy()
            context = NeighbourNet(kind, separation.spill)
        else:
            trainer = Trainer(recipe, batches)
            trainer.run(len(set(bags.groups)), progress)
            net = trainer.student.cpu()
            context = ContextNet(trainer.teacher.cpu(), net, mean, transform)
        found = found_when_left_out(bags, guess, separation, kind)
        wide = on_wide_target(bags, separation, bags.best_of_each_group(guess.pick.sum(1).numpy()))
    student = fold(net, bands, bags.used, mean, transform)
    context.eval().requires_grad_(False)
    return FittedNetworks(
        recipe,
        student,
        context,
        background,
        guess,
        separation,
        kind,
        targets,
        found,
        wide,
        ground,
        not_targets,
    )


def _input_transform(
    background: BackgroundStats, ground: Array, recipe: Recipe, kind: TargetKind
) -> Array:
    """Return the matrix that turns `spectra - background.mean` into the networks' input."""
    if not (isinstance(recipe, EnsembleRecipe) and recipe.whiten):
        deviation = np.sqrt(background.covariance.diagonal())
        return np.diag(1 / np.where(deviation > 0, deviation, deviation.max()))
    whitener = background.whitener(INPUT_RIDGE[kind])
    if kind == "unlike":  # `distance_loss` takes the background's median distance as its unit
        return whitener / _median_distance(ground, background, whitener)
    return whitener


def _median_distance(spectra: Array, background: BackgroundStats, transform: Array) -> float:
    return float(np.median(length((spectra - background.mean) @ transform)))


@contextmanager
def _reproducible(seed: int, device: str) -> Iterator[None]:
    """Seed torch and run it on one thread, so that the number of cores cannot change the model."""
    if device not in ("cpu", "cuda") or (device == "cuda" and not torch.cuda.is_available()):
        raise InputError(f"Cannot train on {device!r}: choose cpu, or cuda where torch sees a GPU.")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[0] if device == "cuda" else []):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
