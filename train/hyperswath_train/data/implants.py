"""Implants: made-up spectra with known labels, which teach the networks what a few points cannot.

A positive implant is a likely target pixel mixed into a host, which is a background pixel from
elsewhere. Negative implants range well beyond the training scene, because false alarms come from
background that training never saw.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hyperswath_core.model.model import TargetKind
from hyperswath_train.data.pixels import TrainingPixels
from hyperswath_train.data.separation import TargetSeparation

# Per batch: positives of each class, and negatives of each of the four kinds.
POSITIVES, NEGATIVES = 128, 64
LEAST_COVER, MOST_COVER = 0.3, 1.2  # the target's strength, relative to the marked pixel's
# A `patch` fills its pixels, and a given spectrum is purer than a marked pixel.
LEAST_COVERS: dict[TargetKind, float] = {"patch": 0.8, "spectrum": 0.2}
# A camera never sees quite the given spectrum. It gets a smooth gain, of about this logarithm.
MISMATCH = 0.3
LEAST_NOT_TARGET_COVER = 0.5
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
        not_targets: Tensor | None,
    ) -> None:
        self.kind, self.least_cover = kind, LEAST_COVERS.get(kind, LEAST_COVER)
        self.not_targets = not_targets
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
        if self.kind == "spectrum":
            target = target * (MISMATCH * self._uniform(count) * self._curves(count)).exp()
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
        spectra = torch.cat(
            [positives, *self._marked_ground(n), self._hosts(n), mixed, unknown, self._hosts(n)]
        )
        if self.kind == "unlike":
            # These are labelled by their distance from the mean, so they need no light or noise.
            z = (spectra - self.mean) @ self.transform
        else:
            z = (spectra * self._light(len(spectra)) - self.mean) @ self.transform
            # Scramble the last kind by random factors, which also gives it heavy tails.
            z[-n:] *= torch.randn_like(z[-n:]) * (1 + 2 * self._uniform(n))
            z += NOISE * torch.randn_like(z[:, :1]) * torch.randn_like(z)
        return z[:count].unflatten(0, (classes, -1)), z[count:]

    def as_if_usual(self, z: Tensor) -> Tensor:
        """Return a batch's positives and negatives, with the marked ground shortened to 1."""
        if self.not_targets is None:
            return z
        rows, z = slice(first := len(self.odds) * POSITIVES, first + NEGATIVES), z.clone()
        z[rows] = normalize(z[rows], dim=1)
        return z

    def _marked_ground(self, count: int) -> list[Tensor]:
        """Return mixtures of the ground that the user marked as no target, if there is any."""
        if (marked := self.not_targets) is None:
            return []
        chosen = marked[torch.randint(len(marked), (count,), device=marked.device)]
        cover = LEAST_NOT_TARGET_COVER + (MOST_COVER - LEAST_NOT_TARGET_COVER) * self._uniform(
            count
        )
        return [self._hosts(count).lerp(chosen, cover)]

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
