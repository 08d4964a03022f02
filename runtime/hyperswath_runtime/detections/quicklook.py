"""A picture of a scene with its detections ringed, beside its scores."""

import io
import zlib
from functools import reduce

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from hyperswath_core.arrays import Array
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.sensor.bands import Bands
from hyperswath_runtime.detections.record import Detections

RGB_NM = (640, 550, 460)
LARGEST_SIDE, SMALLEST_SIDE = 1024, 600
MAX_RINGS = 500
RING_COLOURS = ("#ff3b30", "#00e5ff", "#ffd60a", "#ff5cf4", "#ffffff", "#ff9500")


class Quicklook:
    """Collects a scene's scores as they arrive, and draws the picture at the end.

    A large scene is subsampled. Its scores are reduced by taking their maximum, so that no target
    is lost. A pixel's margin is its score minus the threshold, in the class where that is largest.
    """

    def __init__(self, scene: Scene, used: Array) -> None:
        self.scene, self.used = scene, used
        size = np.array(scene.cube.shape[:2])
        self.steps = -(-size // LARGEST_SIDE)
        self.margins = np.full(-(-size // self.steps), np.nan, np.float32)
        self.zoom = max(1, SMALLEST_SIDE // max(self.margins.shape))

    def add(self, first_line: int, scores: Array, thresholds: Array) -> None:
        # Class by class: NumPy is slow along a short last axis.
        margins = reduce(
            np.fmax, (scores[..., k] - thresholds[..., k] for k in range(scores.shape[2]))
        )
        if self.steps[1] > 1:
            margins = np.fmax.reduceat(margins, np.arange(0, margins.shape[1], self.steps[1]), 1)
        for line, row in enumerate(margins, first_line):
            thinned = self.margins[line // self.steps[0]]
            np.fmax(thinned, row, out=thinned)

    def png(self, detections: Detections) -> bytes:
        """Return the picture as a PNG file.

        Pass `detections` with the strongest first, since only the first `MAX_RINGS` are ringed.
        """
        colour, heat = map(self._zoomed, (self._colour(np.isfinite(self.margins)), self._heat()))
        (width, height), zoom = colour.size, self.zoom
        pen = ImageDraw.Draw(colour)
        for found in detections[:MAX_RINGS][::-1]:
            first = np.array([found.first_sample, found.first_line])
            last = np.array([found.last_sample, found.last_line]) + 1
            # Whole pixels: Pillow fails on some fractional sizes of about twice the radius.
            box = (np.array([first, last]) * zoom // self.steps[::-1] + [[-5], [5]]).ravel()
            ink = RING_COLOURS[detections.classes.index(found.label) % len(RING_COLOURS)]
            pen.rounded_rectangle(box.tolist(), 6, outline=ink, width=2)
        picture = Image.new("RGB", (2 * width + 8, height), "white")
        picture.paste(colour)
        picture.paste(heat, (width + 8, 0))
        return _png(picture)

    def scene_png(self) -> bytes:
        """Return a PNG file of the scene alone, which needs no scores."""
        return _png(self._zoomed(self._colour(np.ones(self.margins.shape, bool))))

    def _zoomed(self, panel: Image.Image) -> Image.Image:
        size = self.zoom * panel.width, self.zoom * panel.height
        return panel.resize(size, Image.Resampling.NEAREST)

    def _colour(self, valid: Array) -> Image.Image:
        bands = colour_bands(self.scene.bands, self.used)
        across = slice(None, None, self.steps[1])
        raw, channels = self.scene.cube[:: self.steps[0], across][..., bands], []
        for plane in np.moveaxis(self.scene.calibration.apply_by_band(raw, bands, across), -1, 0):
            shown = valid & np.isfinite(plane)
            values = np.where(shown, plane, np.float32(0))
            level = 255 * stretch(values, shown, 1, 99) ** np.float32(0.8)
            channels.append(Image.fromarray(level.astype("u1")))
        return Image.merge("RGB", channels)

    def _heat(self) -> Image.Image:
        """Draw the scores: dark where typical, violet up to the threshold, and yellow over it."""
        valid = np.isfinite(self.margins)
        floor = min(float(np.median(_subsample(self.margins[valid]))) if valid.any() else 0, -1e-3)
        level = np.nan_to_num(1 - self.margins / floor).clip(0, 1) ** 2 / 2
        grey = Image.fromarray((255 * np.where(self.margins > 0, 1, level)).astype("u1"))
        return ImageOps.colorize(grey, "#0b0b1e", "#ffe94d", "#b5367a")


def colour_bands(bands: Bands, used: Array) -> Array:
    """Choose three of the used bands to show as red, green and blue.

    The result is false colour if the wavelengths are unknown or do not reach down to green.
    """
    centres = bands.wavelength_nm
    if centres is not None and centres[used].min() < RGB_NM[1]:
        return np.asarray(used[np.abs(centres[used, None] - RGB_NM).argmin(0)])
    return np.asarray(used[np.array([3, 2, 1]) * len(used) // 5])


def stretch(values: Array, valid: Array, low: float, high: float) -> Array:
    """Scale values to 0..1 between the percentiles `low` and `high`. Invalid ones become 0."""
    if not valid.any():
        return np.zeros(values.shape)
    bottom, top = map(float, np.percentile(_subsample(values[valid]), (low, high)))
    return np.asarray(((values - bottom) / (top - bottom or 1)).clip(0, 1) * valid)


def _png(picture: Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return file.getvalue()


def _subsample(values: Array) -> Array:
    # The step is odd because most widths are even: an even step would skip whole columns.
    return values[:: 1 + len(values) // 20_000 | 1]
