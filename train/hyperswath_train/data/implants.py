"""Implants: made-up spectra with known labels, which teach the networks what a few points cannot.

A positive implant is a likely target pixel mixed into a host, which is a background pixel from
elsewhere. Negative implants range well beyond the training scene, because false alarms come from
background that training never saw.
"""

import math

import torch
from torch import Tensor

from hyperswath_core.model.model import TargetKind
from hyperswath_train.data.pixels import TrainingPixels
from hyperswath_train.data.separation import TargetSeparation

# Per batch: positives of each class, and negatives of each of the four kinds.
POSITIVES, NEGATIVES = 128, 64
LEAST_COVER, MOST_COVER = 0.3, 1.2  # the target's strength, relative to the marked pixel's
LEAST_PATCH_COVER = 0.8  # replaces LEAST_COVER for `patch` targets, which fill their pixels
RELIT = 0.5  # the share of the implants that is shaded or brightened
DARKEST, BRIGHTEST = -1.3, 0.7  # the range of the logarithm of their gain
TINT = 0.2  # how much that logarithm varies over the bands, relative to its size
CURVE_TERMS = 32  # cosine terms in a random smooth spectrum
NOISE = 0.8  # the typical size of the added noise, in standard deviations of the background


class Implants:
    """Draws a fresh batch of implants for each training step."""

    def __init__(
        self,
        pixels: TrainingPixels,
        separation: TargetSeparation,
        labels: Tensor,
        mean: Tensor,
        transform: Tensor,
        kind: TargetKind,
    ) -> None:
        self.kind, self.least_cover = kind, LEAST_PATCH_COVER if kind == "patch" else LEAST_COVER
        self.mean, self.transform, device = mean, transform, mean.device
        # (classes, pixels of the positive bags): how often each serves as the target
        self.odds = (labels.T[..., None] * separation.weight.to(device)).flatten(1)
        self.background = pixels.spectra[separation.clean].to(device)
        self.targets = pixels.spectra[pixels.bags].to(device)
        self.local = separation.local.to(device)
        bands, terms = self.targets.shape[-1], torch.arange(CURVE_TERMS, device=device)[:, None]
        along = (torch.arange(bands, device=device) + 0.5) / bands
        self.curves = torch.cos(math.pi * terms * along) / (1 + terms)
        self.curves /= (1 / (1 + terms)).norm()

    def draw(self) -> tuple[Tensor, Tensor]:
        """Return standardised positives, (classes, count, bands), and negatives, (count, bands)."""
        classes = len(self.odds)
        first, second = (
            torch.multinomial(self.odds, 2 * POSITIVES, True)
            .reshape(classes, 2, -1)
            .transpose(0, 1)
            .flatten(1)
        )
        count, bag_pixels, blend = len(first), self.targets.shape[1], self._uniform(len(first))
        target = _blended(self.targets.flatten(0, 1), first, second, blend)
        local = _blended(self.local, first // bag_pixels, second // bag_pixels, blend)
        host = self._hosts(count)
        cover = self.least_cover * (MOST_COVER / self.least_cover) ** self._uniform(count)
        # A marked pixel may be pure target, or mostly its own surroundings. So half of the implants
        # replace part of the host, and half add the pixel's difference from its surroundings.
        positives = host + cover * (target - torch.where(self._uniform(count) < 0.5, local, host))

        # The four kinds of negative are real pixels, pairs mixed band by band, pixels mixed with a
        # smoothly distorted one, and scrambled pixels.
        n = NEGATIVES
        mixed = self._hosts(n).lerp(self._hosts(n), 2 * self._uniform(n) - 0.5 + self._curves(n))
        unknown = self._hosts(n).lerp(self._hosts(n) * self._curves(n).exp(), self._uniform(n))
        spectra = torch.cat([positives, self._hosts(n), mixed, unknown, self._hosts(n)])
        if self.kind == "unlike":
            # These are labelled by their distance from the mean, so they need no light or noise.
            z = (spectra - self.mean) @ self.transform
        else:
            z = (spectra * self._light(len(spectra)) - self.mean) @ self.transform
            # Scramble the last kind by random factors, which also gives it heavy tails.
            z[-n:] *= torch.randn_like(z[-n:]) * (1 + 2 * self._uniform(n))
            z += NOISE * torch.randn_like(z[:, :1]) * torch.randn_like(z)
        return z[:count].unflatten(0, (classes, -1)), z[count:]

    def _light(self, count: int) -> Tensor:
        """Return gains, (count, bands), that put some spectra in shade or in brighter light."""
        level = DARKEST + (BRIGHTEST - DARKEST) * self._uniform(count)
        return (level * (self._uniform(count) < RELIT) * (1 + TINT * self._curves(count))).exp()

    def _hosts(self, count: int) -> Tensor:
        chosen = torch.randint(len(self.background), (count,), device=self.mean.device)
        return self.background.index_select(0, chosen)  # several times faster than indexing

    def _uniform(self, count: int) -> Tensor:
        return torch.rand(count, 1, device=self.mean.device)

    def _curves(self, count: int) -> Tensor:
        """Return random smooth spectra whose values are about 1 in size."""
        return torch.randn(count, CURVE_TERMS, device=self.mean.device) @ self.curves


def _blended(rows: Tensor, first: Tensor, second: Tensor, blend: Tensor) -> Tensor:
    return rows.index_select(0, first).lerp(rows.index_select(0, second), blend)
