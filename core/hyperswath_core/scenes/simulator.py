"""A simulated flight over farmland, with targets smaller than a pixel."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from hyperswath_core.arrays import Array
from hyperswath_core.scenes.envi_writer import envi_list, envi_writer

CLASSES = ("green tarp", "red tarp")
TARGET_SPACING = 40  # pixels


@dataclass(frozen=True, eq=False)
class SimulatedFlight:
    counts: Array  # uint16 (lines, samples, bands)
    dark: Array  # (samples, bands)
    white: Array
    wavelength_nm: Array
    targets: Array  # (targets, 3): line, sample, index into CLASSES

    def write(self, header: Path) -> None:
        """Write ENVI, in 1 m pixels of UTM zone 32N, with dark.hdr and white.hdr beside it."""
        fields = {
            "wavelength units": "Nanometers",
            "wavelength": envi_list(self.wavelength_nm.round(2)),
            "map info": "{UTM, 1, 1, 650000, 5330000, 1, 1, 32, North, WGS-84}",
        }
        for path, cube in (
            (header, self.counts),
            (header.with_name("dark.hdr"), self.dark[None]),
            (header.with_name("white.hdr"), self.white[None]),
        ):
            with envi_writer(path, "bil", fields) as append:
                append(cube)

    def write_points(self, path: Path, seed: int = 0) -> None:
        """Write a point for each target, off by up to two pixels as a GPS fix would be."""
        offsets = np.random.default_rng(seed).integers(-2, 3, (len(self.targets), 2))
        rows = zip(self.targets[:, :2] + offsets, self.targets[:, 2], strict=True)
        text = "".join(f"{line},{sample},{CLASSES[k]}\n" for (line, sample), k in rows)
        path.write_text(f"line,sample,class\n{text}")


def simulate_flight(lines: int, samples: int, bands: int = 96, seed: int = 0) -> SimulatedFlight:
    """Simulate a flight's raw counts, references and targets.

    The camera depends only on `samples` and `bands`. `seed` changes the ground and the noise.
    """
    rng, nm = np.random.default_rng(seed), np.linspace(400, 1000, bands)
    ground, tarps = _spectra(nm)
    reflectance = _ground_fractions(lines, samples, rng) @ ground

    cells = np.indices((max(1, lines // TARGET_SPACING), max(1, samples // TARGET_SPACING)))
    corners = TARGET_SPACING * cells.reshape(2, -1).T
    spots = corners + rng.integers(8, min(TARGET_SPACING, lines, samples) - 8, corners.shape)
    labels = np.arange(len(spots)) % len(CLASSES)
    at, cover = tuple(spots.T), rng.uniform(0.15, 0.6, (len(spots), 1))
    reflectance[at] += cover * (tarps[labels] - reflectance[at])
    reflectance *= 1 + 0.06 * _texture((lines, samples), 1.5, rng)[..., None]

    camera = np.random.default_rng([samples, bands])
    dark = camera.normal(100, 4, (samples, bands))
    vignette = 1 - 0.25 * np.linspace(-1, 1, samples)[:, None] ** 2
    span = 3600 * vignette * np.exp(-(((nm - 640) / 380) ** 2)) * camera.normal(1, 0.02, dark.shape)
    signal = reflectance * span
    noise = np.sqrt(9 + signal / 12) * rng.standard_normal(signal.shape, np.float32)
    counts = (dark + signal + noise).round().clip(0, 4095).astype(np.uint16)
    references = (x.astype(np.float32) for x in (dark, dark + span))
    return SimulatedFlight(counts, *references, nm, np.column_stack([spots, labels]))  # type: ignore[call-arg]


def tarp_spectra(wavelength_nm: Array) -> Array:
    """Return the targets' reflectance, with a row for each of CLASSES."""
    return _spectra(wavelength_nm)[1]


def _spectra(nm: Array) -> tuple[Array, Array]:
    """Return the spectra of the ground (four crops and soils, a road, water) and of the tarps."""

    def bump(centre: float, width: float) -> Array:
        return np.asarray(np.exp(-(((nm - centre) / width) ** 2)))

    def edge(centre: float, width: float) -> Array:
        return np.asarray((1 + np.tanh((nm - centre) / width)) / 2)

    ground = [
        0.04 + 0.07 * bump(550, 40) + 0.45 * edge(718, 22) - 0.06 * bump(970, 35),
        0.03 + 0.035 * bump(552, 35) + 0.32 * edge(724, 20) - 0.05 * bump(970, 35),
        0.06 + 0.17 * edge(540, 90) - 0.03 * bump(675, 25) + 0.13 * edge(730, 60),
        0.05 + 0.11 * edge(570, 80) + 0.1 * edge(780, 200),
        0.16 + 0.04 * edge(600, 200),
        0.012 + 0.045 * bump(520, 110),
    ]
    tarps = [
        0.04 + 0.09 * bump(525, 38) + 0.36 * edge(745, 30),
        0.05 + 0.28 * edge(605, 18) + 0.06 * edge(760, 60),
    ]
    return np.array(ground), np.array(tarps)


def _ground_fractions(lines: int, samples: int, rng: np.random.Generator) -> Array:
    """Return each ground material's share of each pixel: fields, a road and a river."""
    down, across = np.indices((lines, samples))
    row = ((down + 0.2 * across) // 34).astype(int)
    column = ((across - 0.2 * down + lines + rng.uniform(0, 40, row.max() + 1)[row]) // 46).astype(
        int
    )
    cover = np.zeros((lines, samples, 6))
    cover[..., :4] = rng.dirichlet([0.35] * 4, (row.max() + 1, column.max() + 1))[row, column]
    cover *= np.exp(0.25 * _texture(cover.shape, (2, 2, 0), rng))
    for material, middle, width in ((4, 0.3, 2), (5, 0.7, 4)):
        course = samples * (middle + 0.1 * np.sin(down / rng.uniform(30, 60) + rng.uniform(0, 6)))
        cover[np.abs(across - course) < width] = np.eye(6)[material]
    return np.asarray(ndimage.gaussian_filter(cover / cover.sum(-1, keepdims=True), (0.7, 0.7, 0)))


def _texture(
    shape: tuple[int, ...], scale: float | tuple[int, ...], rng: np.random.Generator
) -> Array:
    smooth = ndimage.gaussian_filter(rng.normal(size=shape), scale)
    return np.asarray(smooth / smooth.std())
