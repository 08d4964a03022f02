"""Draws batches of bags (5 x 5 patches) for the training loop.

Half of each batch is positive, and every class and every point is equally likely to be drawn.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from hyperswath_train.data.bags import Bags
from hyperswath_train.data.pixels import TrainingPixels


@dataclass(frozen=True)
class Batch:
    """The bags of one training step, with the positive ones first."""

    x: Tensor  # (bags, pixels, bands), standardised; zero where invalid
    valid: Tensor  # (bags, pixels, 1)
    labels: Tensor  # (bags, classes)
    known: Tensor  # (bags, classes): 0 where the label is uncertain and the loss ignores it


class Batches:
    def __init__(
        self,
        bags: Bags,
        pixels: TrainingPixels,
        x: Tensor,
        usable: Tensor,
        chances: Tensor,
        size: int,
    ) -> None:
        """Prepare to draw batches of `size` bags.

        `x` holds each pixel's standardised spectrum, and `usable` says which pixels may serve as
        background. A point is represented by one of its bags, drawn in proportion to `chances`.
        """
        labels, known = (torch.from_numpy(flags).float() for flags in (bags.labels, bags.known))
        negative_labels = torch.zeros(len(pixels.negatives), labels.shape[1])
        self.x, self.half = x, size // 2
        self.indices, self.valid, self.labels, self.known, self.odds = (
            tensor.to(x.device)
            for tensor in (
                torch.cat([pixels.bags, pixels.negatives]),
                torch.cat([pixels.valid[pixels.bags], usable[pixels.negatives]]).float()[..., None],
                torch.cat([labels, negative_labels]),
                torch.cat([known, 1 - negative_labels]),
                chances * (labels / (chances @ labels)).sum(1),
            )
        )

    def draw(self) -> Batch:
        positives = torch.multinomial(self.odds, self.half, replacement=True)
        chosen = torch.cat(
            [positives, torch.randint_like(positives, len(self.odds), len(self.indices))]
        )
        valid = self.valid[chosen]
        return Batch(
            self.x[self.indices[chosen]] * valid,
            valid,
            self.labels[chosen],
            self.known[chosen],
        )
