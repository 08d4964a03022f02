"""The `default` recipe's training: an ensemble learns the targets, and the student copies it."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss, softplus
from torch.optim.adamw import adamw

from hyperswath_core.progress import Progress
from hyperswath_train.data.batches import Batches
from hyperswath_train.data.implants import Implants
from hyperswath_train.fitting import losses
from hyperswath_train.networks.ensemble import Ensemble
from hyperswath_train.networks.student import StudentNet
from hyperswath_train.recipes import EnsembleRecipe

NEGATIVE_WEIGHT = 4  # the weight of negative implants: a false alarm costs more than a miss
RAMP_STEPS = 20  # the learning rate rises to its full value over this many steps
BETAS = 0.9, 0.99
# The student learns from DISTILLED_DRAWS batches of new implants, with the teacher's scores as
# their labels. It sees them only along the teacher's main directions, which makes a step cheap.
DISTILLED_DRAWS, DIRECTIONS_PER_UNIT = 200, 2
STUDENT_BATCH, STUDENT_RATE, STUDENT_DECAY = 512, 1e-2, 1e-2


def train_teacher(
    recipe: EnsembleRecipe,
    batches: Batches,
    implants: Implants,
    target_distance: float,
    progress: Progress,
) -> Ensemble:
    """Train the ensemble on implants and on the bags' labels.

    `target_distance` is the typical target's length in the networks' input.
    """
    shape = batches.x.shape[1], batches.labels.shape[1]
    teacher = Ensemble(*shape, recipe.members, recipe.member_units).to(batches.x.device)
    settings = recipe.learning_rate, recipe.weight_decay, recipe.teacher_steps
    for step in _steps(teacher, teacher.matrices(), *settings):
        (positives, negatives), bags = implants.draw(), batches.draw()
        x = torch.cat([*positives, negatives])
        scores, in_bags = teacher(torch.cat([x, *bags.x])).tensor_split([len(x)], 1)
        if implants.kind == "unlike":
            loss = losses.distance_loss(scores, implants.as_if_usual(x), target_distance)
        else:
            loss = _class_loss(scores, *positives.shape[:2])
        bag_loss = losses.bag_loss(in_bags.unflatten(1, bags.x.shape[:2]), bags.valid, bags.labels)
        (loss + recipe.bag_weight * (bag_loss * bags.known).mean()).backward()
        progress(step + 1, recipe.teacher_steps)
    return teacher.requires_grad_(False)


def distil(
    recipe: EnsembleRecipe, teacher: Ensemble, implants: Implants
) -> tuple[StudentNet, Tensor]:
    """Train a student to give the ensemble's mean log-odds.

    Return it with the matrix, (bands, directions), that turns the teacher's input into its own.
    """
    classes = teacher.bias3.shape[2]
    units = recipe.units_for(classes)
    directions = teacher.main_directions(DIRECTIONS_PER_UNIT * units[0])
    inputs, labels = [], []
    for _ in range(DISTILLED_DRAWS):
        positives, negatives = implants.draw()
        spectra = torch.cat([*positives, negatives])
        inputs.append(spectra @ directions)
        labels.append(teacher(spectra).mean(0))
    x, wanted = torch.cat(inputs), torch.cat(labels)
    order, scale = torch.randperm(len(x), device=x.device), x[:, 0].std().clamp(min=1e-30)
    x, wanted = x[order] / scale, wanted[order]
    student = StudentNet(x.shape[1], classes, units).to(x.device)
    matrices = [weight for weight in student.parameters() if weight.ndim > 1]
    for step in _steps(student, matrices, STUDENT_RATE, STUDENT_DECAY, recipe.student_steps):
        batch = slice(
            first := step * STUDENT_BATCH % (len(x) - STUDENT_BATCH), first + STUDENT_BATCH
        )
        mse_loss(student(x[batch]), wanted[batch]).backward()
    return student, directions / scale


def _class_loss(scores: Tensor, classes: int, count: int) -> Tensor:
    """Return the cross-entropy of scores for `count` positives of each class, then negatives."""
    positive, negative = scores.tensor_split([classes * count], 1)
    labels = torch.eye(classes, device=scores.device).repeat_interleave(count, 0)
    on_positives = binary_cross_entropy_with_logits(positive, labels.expand_as(positive))
    return classes * on_positives + NEGATIVE_WEIGHT * softplus(negative).mean()


def _steps(
    net: nn.Module, decayed: Sequence[Tensor], rate: float, decay: float, count: int
) -> Iterator[int]:
    """Yield each step's number, and then take an AdamW step with the gradients that were left."""
    # This uses AdamW's function, because its class imports torch's compiler, which takes seconds.
    others = [weight for weight in net.parameters() if all(weight is not x for x in decayed)]
    groups = [
        (list(weights), share, _adam_state(weights))
        for weights, share in ((decayed, decay), (others, 0.0))
    ]
    for step in range(count):
        yield step
        ramp, fall = min(1, (step + 1) / RAMP_STEPS), (1 + math.cos(math.pi * step / count)) / 2
        for weights, share, (means, squares, steps) in groups:
            gradients = [weight.grad for weight in weights if weight.grad is not None]
            with torch.no_grad():
                adamw(
                    weights,
                    gradients,
                    means,
                    squares,
                    [],
                    steps,
                    fused=True,
                    amsgrad=False,
                    maximize=False,
                    beta1=BETAS[0],
                    beta2=BETAS[1],
                    lr=ramp * fall * rate,
                    weight_decay=share,
                    eps=1e-8,
                )
            for weight in weights:
                weight.grad = None


def _adam_state(weights: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
    """Return each weight's mean gradient, mean squared gradient and count of steps, all zero."""
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    return means, squares, [weight.new_zeros(()) for weight in weights]
