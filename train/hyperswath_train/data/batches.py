"""Drawing batches of bags that are half positive, with every class and point equally likely."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hyperswath_train.data.bags import Bags
from hyperswath_train.data.pixels import TrainingPixels


@dataclass(frozen=True)
class Batch:
    """The positive bags come first."""

    positives: Tensor  # which of them
    x: Tensor  # (bags, pixels, bands), standardised; zero where invalid
    valid: Tensor  # (bags, pixels, 1)
    labels: Tensor  # (bags, classes)
    known: Tensor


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
        """`x` and `usable` are by pixel. A point stands for one of its bags, drawn by `chances`."""
        labels, known = (torch.from_numpy(flags).float() for flags in (bags.labels, bags.known))
        none = torch.zeros(len(pixels.negatives), labels.shape[1])
        self.x, self.half = x, size // 2
        self.indices, self.valid, self.labels, self.known, self.odds = (
            tensor.to(x.device)
            for tensor in (
                torch.cat([pixels.bags, pixels.negatives]),
                torch.cat([pixels.valid[pixels.bags], usable[pixels.negatives]]).float()[..., None],
                torch.cat([labels, none]),
                torch.cat([known, 1 - none]),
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
            positives,
            self.x[self.indices[chosen]] * valid,
            valid,
            self.labels[chosen],
            self.known[chosen],
        )
