"""The `paper` recipe's training loop (section 3.6 of the paper).

After a warm-up, each batch takes an E step, which trains the teacher, and an M step, which trains
the student.
"""

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import CosineAnnealingLR

from hyperswath_core.progress import Progress
from hyperswath_train.data.batches import Batches
from hyperswath_train.fitting import losses
from hyperswath_train.networks.hypergraph_teacher import Teacher
from hyperswath_train.networks.hypergraphs import laplacian
from hyperswath_train.networks.refinement import refine
from hyperswath_train.networks.student import StudentNet
from hyperswath_train.recipes import HypergraphRecipe

LEAST_BATCHES = 4  # the fewest batches in an epoch, however few points there are


class Trainer:
    """Creates the student and the teacher, and trains them together."""

    def __init__(self, recipe: HypergraphRecipe, batches: Batches) -> None:
        self.recipe, self.batches = recipe, batches
        shape, device = (batches.x.shape[1], batches.labels.shape[1]), batches.x.device
        self.student = StudentNet(*shape, recipe.student_units, recipe.dropout).to(device)
        nn.init.constant_(self.student.head.bias, recipe.output_bias)
        self.teacher = Teacher(*shape, recipe).to(device)

    def run(self, points: int, progress: Progress) -> None:
        """Train for all of the recipe's epochs. `points` is the number of marked points."""
        recipe = self.recipe
        trainable = [
            p for net in (self.teacher, self.student) for p in net.parameters() if p.requires_grad
        ]
        optimiser = torch.optim.Adam(
            trainable, recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
        )
        per_epoch = max(LEAST_BATCHES, points // self.batches.half)
        steps = recipe.epochs * per_epoch
        schedule = CosineAnnealingLR(optimiser, steps, recipe.final_learning_rate)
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
        teacher_scores = teacher(x, operators)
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
        return ((e_step + m_step) * batch.known).mean()


def _perturb(x: Tensor, recipe: HypergraphRecipe) -> Tensor:
    """Add noise, erase random bands and vary the brightness, for the consistency loss."""
    light = 1 + recipe.brightness * (2 * torch.rand_like(x[..., :1]) - 1)
    kept = torch.rand_like(x) >= recipe.band_erasure
    return (x + recipe.noise * torch.randn_like(x)) * kept * light
