"""The training loop that both recipes use (section 3.6 of the paper).

After a warm-up, each batch takes an E step, which trains the teacher, and an M step, which trains
the student.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus
from torch.optim.lr_scheduler import ChainedScheduler, CosineAnnealingLR, LinearLR

from hyperswath_core.progress import Progress
from hyperswath_train.data.batches import Batches
from hyperswath_train.data.implants import Implants
from hyperswath_train.data.separation import TargetSeparation
from hyperswath_train.fitting import losses
from hyperswath_train.networks.hypergraphs import laplacian
from hyperswath_train.networks.refinement import refine
from hyperswath_train.networks.student import StudentNet
from hyperswath_train.networks.teacher import Teacher
from hyperswath_train.recipes import Recipe

LEAST_BATCHES = 4  # the fewest batches in an epoch, however few points there are
BELIEF_FLOOR = 0.1  # a pixel that the teacher doubts early on is still drawn, and can recover
NEGATIVE_WEIGHT = 4  # the weight of negative implants: a false alarm costs more than a miss


class Trainer:
    """Creates the student and the teacher, and trains them together."""

    def __init__(
        self,
        recipe: Recipe,
        batches: Batches,
        implants: Implants | None,
        separation: TargetSeparation,
        target_distance: float,
    ) -> None:
        """`target_distance` is the typical target's length in the networks' input."""
        self.target_distance = target_distance
        self.recipe, self.batches, self.implants = recipe, batches, implants
        shape, device = (batches.x.shape[1], batches.labels.shape[1]), batches.x.device
        self.student = StudentNet(*shape, recipe).to(device)
        self.teacher = Teacher(*shape, recipe, implants.kind if implants else "alike").to(device)
        self.teacher.spill.copy_(separation.spill)
        self.weight = separation.weight.to(device)
        # The latest refined posterior of each pixel of the positive bags.
        self.belief = torch.ones_like(self.weight)

    def run(self, points: int, progress: Progress) -> None:
        """Train for all of the recipe's epochs. `points` is the number of marked points."""
        recipe = self.recipe
        trainable = [
            p for net in (self.teacher, self.student) for p in net.parameters() if p.requires_grad
        ]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in trainable if p.ndim > 1]},
            {"params": [p for p in trainable if p.ndim == 1]}
            | ({"weight_decay": 0} if recipe.decoupled_decay else {}),
        ]
        adam = torch.optim.AdamW if recipe.decoupled_decay else torch.optim.Adam
        optimiser = adam(
            groups,
            recipe.learning_rate,
            betas=recipe.betas,
            weight_decay=recipe.weight_decay,
            fused=True,
        )
        per_epoch = recipe.epoch_batches or max(LEAST_BATCHES, points // self.batches.half)
        steps = recipe.epochs * per_epoch
        ramp = LinearLR(optimiser, 1 / recipe.ramp_steps, total_iters=recipe.ramp_steps - 1)
        decay = CosineAnnealingLR(optimiser, steps, recipe.final_learning_rate)
        schedule = ChainedScheduler([ramp, decay])
        for step in range(steps):
            if step % (recipe.rebuild_epochs * per_epoch) == 0:
                self.teacher.rebuild()
            optimiser.zero_grad()
            self._loss(step < recipe.warm_up_epochs * per_epoch).backward()
            optimiser.step()
            schedule.step()
            self.teacher.update_average()
            progress(step + 1, steps)

    def _loss(self, warming_up: bool) -> Tensor:
        """Draw a batch, and return the sum of the teacher's loss and the student's.

        Each loss holds the other network fixed, by detaching its output.
        """
        recipe, teacher, batch = self.recipe, self.teacher, self.batches.draw()
        x, valid, labels = batch.x, batch.valid, batch.labels
        scores, operators = self.student(x), teacher.operators(x, valid)
        teacher_scores = teacher(x, scores.detach(), valid, operators)
        e_step = losses.bag_loss(teacher_scores, valid, labels)
        m_step = recipe.bag_weight * losses.bag_loss(scores, valid, labels)
        if not warming_up:
            laplacian_sum, posterior = (
                laplacian(operators[0]) + laplacian(operators[1]),
                teacher_scores.sigmoid(),
            )
            e_step += recipe.kl_weight * losses.kl_divergence(
                teacher_scores, scores.detach(), valid
            )
            e_step += (
                recipe.topology_weight / 2 * losses.expected_roughness(posterior, laplacian_sum)
            )
            refined = refine(posterior.detach(), laplacian_sum, valid, labels, recipe)
            m_step += recipe.soft_weight * losses.soft_loss(
                scores, refined, valid, recipe.least_confidence
            )
            m_step += recipe.manifold_weight * losses.roughness(scores.sigmoid(), laplacian_sum)
            if recipe.consistency_weight:
                perturbed = self.student(_perturb(x, recipe))
                m_step += recipe.consistency_weight * losses.consistency_loss(
                    scores, perturbed, valid
                )
            if recipe.soft_weight:
                own_class = (refined * labels[:, None]).sum(2)[: len(batch.positives)]
                self.belief[batch.positives] = own_class
        loss = ((e_step + m_step) * batch.known).mean()
        return loss + self._implant_loss(self.implants) if self.implants else loss

    def _implant_loss(self, implants: Implants) -> Tensor:
        """Return the student's loss on a fresh batch of implants, which are made-up spectra.

        The first guess and the teacher's refined posterior together choose the target pixels.
        """
        positives, negatives = implants.draw(self.weight * (self.belief + BELIEF_FLOOR))
        x = torch.cat([*positives, negatives])
        scores = self.student(x)
        if implants.kind == "unlike":
            return losses.distance_loss(scores, x, self.target_distance)
        positive_scores, negative_scores = (
            scores[: -len(negatives)].unflatten(0, positives.shape[:2]),
            scores[-len(negatives) :],
        )
        is_own_class = torch.eye(len(positives), device=positive_scores.device)[:, None].expand_as(
            positive_scores
        )
        cross_entropy = binary_cross_entropy_with_logits(
            positive_scores, is_own_class, reduction="none"
        )
        return (
            cross_entropy.mean(1).sum(0).mean() + NEGATIVE_WEIGHT * softplus(negative_scores).mean()
        )


def _perturb(x: Tensor, recipe: Recipe) -> Tensor:
    """Add noise, erase random bands and vary the brightness, for the consistency loss."""
    light = 1 + recipe.brightness * (2 * torch.rand_like(x[..., :1]) - 1)
    kept = torch.rand_like(x) >= recipe.band_erasure
    return (x + recipe.noise * torch.randn_like(x)) * kept * light
