"""The one fitting loop: warm-up, then alternating E and M steps (section 3.6)."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hyperswath_core.arrays import Array
from hyperswath_core.background import Background
from hyperswath_core.errors import InputError
from hyperswath_core.student import Student
from hyperswath_core.tiling import Progress, no_progress
from hyperswath_train import losses
from hyperswath_train.bags import Bags
from hyperswath_train.context import ContextNet
from hyperswath_train.hypergraphs import laplacian
from hyperswath_train.recipes import Recipe
from hyperswath_train.refinement import refine
from hyperswath_train.student import StudentNet, fold
from hyperswath_train.teacher import Teacher

LEAST_BATCHES = 4  # in an epoch, however few the points


@dataclass(frozen=True, eq=False)
class Fitted:
    student: Student
    context: ContextNet
    background: Background


@dataclass(frozen=True)
class Batch:
    x: Tensor  # (bags, pixels, bands), standardised; zero where invalid
    valid: Tensor  # (bags, pixels, 1)
    labels: Tensor  # (bags, classes)
    known: Tensor


def fit(
    bags: Bags,
    bands: int,
    recipe: Recipe,
    seed: int,
    device: str = "cpu",
    progress: Progress = no_progress,
) -> Fitted:
    background = Background.fit(bags.negatives)
    mean = background.mean.astype(np.float32)
    deviation = np.sqrt(background.covariance.diagonal())
    deviation = np.where(deviation > 0, deviation, deviation.max())
    transform = background.whitener() if recipe.whiten else np.diag(1 / deviation)
    with _reproducible(seed, device):
        shape = len(bags.used), len(bags.classes)
        teacher = Teacher(*shape, recipe).to(device)
        student = StudentNet(*shape, recipe.student_units, recipe.dropout).to(device)
        _loop(teacher, student, _Sampler(bags, mean, transform, recipe, device), recipe, progress)
    context = ContextNet(teacher, student, mean, transform).cpu().eval().requires_grad_(False)
    return Fitted(fold(student, bands, bags.used, mean, transform), context, background)


@contextmanager
def _reproducible(seed: int, device: str) -> Iterator[None]:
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


class _Sampler:
    """Draws batches that are half positive, with every class and each of its points equally likely.

    A group stands for one bag, drawn by its chance of being the one that holds the target.
    """

    def __init__(self, bags: Bags, mean: Array, transform: Array, recipe: Recipe, device: str):
        def tensor(array: Array) -> Tensor:
            return torch.tensor(array, dtype=torch.float32, device=device)

        spectra = np.concatenate([bags.positives, bags.negatives])
        rest = ((0, len(bags.negatives)), (0, 0))
        self.all = Batch(
            tensor(np.nan_to_num(spectra - mean)) @ tensor(transform),
            tensor(np.isfinite(spectra[..., :1])),
            tensor(np.pad(bags.labels, rest)),
            tensor(np.pad(bags.known, rest, constant_values=True)),
        )
        self.odds = tensor(bags.chances * (bags.labels / (bags.chances @ bags.labels)).sum(1))
        self.half = recipe.batch_bags // 2
        self.per_epoch = max(LEAST_BATCHES, len(set(bags.groups)) // self.half)

    def draw(self) -> Batch:
        positive = torch.multinomial(self.odds, self.half, replacement=True)
        negative = torch.randint_like(positive, len(self.odds), len(self.all.x))
        chosen = torch.cat([positive, negative])
        return Batch(*(field[chosen] for field in vars(self.all).values()))


def _loop(
    teacher: Teacher, student: StudentNet, sampler: _Sampler, recipe: Recipe, progress: Progress
) -> None:
    learning = [p for net in (teacher, student) for p in net.parameters() if p.requires_grad]
    optimiser = torch.optim.Adam(
        learning, recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(
        optimiser, recipe.epochs, recipe.final_learning_rate
    )
    for epoch in range(recipe.epochs):
        if epoch % recipe.rebuild_epochs == 0:
            teacher.rebuild()
        for _ in range(sampler.per_epoch):
            batch = sampler.draw()
            loss = _objective(teacher, student, batch, recipe, epoch < recipe.warm_up_epochs)
            optimiser.zero_grad()
            (loss * batch.known).mean().backward()
            optimiser.step()
            teacher.update_average()
        schedule.step()
        progress(epoch + 1, recipe.epochs)


def _objective(
    teacher: Teacher, student: StudentNet, batch: Batch, recipe: Recipe, warming_up: bool
) -> Tensor:
    """The E step's loss plus the M step's. Each holds the other network fixed, by detaching."""
    x, valid, labels = batch.x, batch.valid, batch.labels
    operators = teacher.operators(x, teacher.embed(x), valid[..., 0])
    taught, scores = teacher(teacher.encoder(x), operators), student(x)
    e_step, student_bags = (losses.bag_loss(s, valid, labels) for s in (taught, scores))
    if warming_up:
        return e_step + student_bags

    both, posterior = laplacian(operators[0]) + laplacian(operators[1]), taught.sigmoid()
    e_step = (
        e_step
        + recipe.kl_weight * losses.kl_divergence(taught, scores.detach(), valid)
        + recipe.topology_weight / 2 * losses.expected_roughness(posterior, both)
    )
    refined = refine(posterior.detach(), both, valid, labels, recipe)
    perturbed = student(_perturb(x, recipe))
    m_step = (
        losses.soft_loss(scores, refined, valid, recipe.least_confidence)
        + recipe.bag_weight * student_bags
        + recipe.manifold_weight * losses.roughness(scores.sigmoid(), both)
        + recipe.consistency_weight * losses.consistency_loss(scores, perturbed, valid)
    )
    return e_step + m_step


def _perturb(x: Tensor, recipe: Recipe) -> Tensor:
    light = 1 + recipe.brightness * (2 * torch.rand_like(x[..., :1]) - 1)
    kept = torch.rand_like(x) >= recipe.band_erasure
    return (x + recipe.noise * torch.randn_like(x)) * kept * light
