"""Bringing a target's spectrum to the units of a scene.

A library holds reflectance, whereas a scene may hold radiance or counts. These are taken to be
`path + light * reflectance` in each band, and both terms are estimated from the scene.
"""

import logging

import numpy as np

from hyperswath_core.arrays import Array
from hyperswath_core.errors import InputError
from hyperswath_core.sensor.level import level_of
from hyperswath_core.spectra.spectrum import Spectrum
from hyperswath_train.vectors import length

log = logging.getLogger(__name__)

# A reflectance outside these limits is noise, as a field spectrum has where water vapour absorbs.
LEAST_REFLECTANCE, MOST_REFLECTANCE = -0.05, 1.5
# A spectrum in the scene's own units is within these multiples of the scene's bright pixels.
PLAUSIBLE_LEVELS = 1 / 50, 20
# Oxygen and water vapour darken sunlight at the middle wavelength of each row, in nm. A spectrum
# that is darker there than DIP times the mean at the other two still holds the sun's light.
ABSORPTIONS, DIP = ((745, 762, 780), (870, 940, 1030), (1050, 1135, 1240)), 0.8
DARKEST = 0.002  # the share of the pixels that is taken to reflect nothing
# The light is estimated from DIVERSE pixels that differ most from each other, among the BARE share
# that looks least like plants. Their mean is taken to have this reflectance, that of dry ground.
DIVERSE, BARE, RED_NM, INFRARED_NM = 30, 0.2, 670, 800
BARE_GROUND = (400, 550, 700, 850, 1650, 2500), (0.14, 0.18, 0.25, 0.29, 0.32, 0.22)


class SceneLight:
    """What a sample of a scene's (pixels, bands) shows about its units."""

    def __init__(self, ground: Array, wavelength_nm: Array | None, has_white: bool) -> None:
        self._ground, self._wavelength_nm = ground, wavelength_nm
        self._bright = float(np.quantile(level_of(ground), 0.99))
        self._is_sunlit = not has_white and self._shows_sunlight(ground.mean(0))
        self.is_reflectance = has_white or (
            self._bright <= MOST_REFLECTANCE and not self._is_sunlit
        )

    def in_scene_units(self, spectrum: Spectrum, values: Array) -> Array:
        """Return a spectrum's `values`, which are in the scene's bands, in its units too."""
        top, is_sunlit = np.nanquantile(values, 0.8), self._shows_sunlight(values)
        level = float(level_of(values[np.isfinite(values)]))
        fits = PLAUSIBLE_LEVELS[0] <= level / self._bright <= PLAUSIBLE_LEVELS[1]
        may_reflect = spectrum.quantity == "unknown" and not is_sunlit
        if spectrum.quantity == "reflectance":
            return self._from_reflectance(spectrum, values)
        if fits and not self.is_reflectance and not (may_reflect and self._is_sunlit):
            return values
        if may_reflect and top <= MOST_REFLECTANCE:
            return self._from_reflectance(spectrum, values)
        if may_reflect and top <= 100:
            log.warning("%s is taken to be reflectance in percent.", spectrum.source)
            return self._from_reflectance(spectrum, values / 100)
        scene = "reflectance" if self.is_reflectance else "radiance or counts"
        raise InputError(
            f"{spectrum.source} is not in the scene's units. The scene is {scene} of up to about "
            f"{self._bright:.3g}, and {spectrum.name!r} is at about {level:.3g}"
            f"{', in sunlight' if is_sunlit else ''}. Give reflectance from 0 to 1, or a spectrum "
            "as this camera sees it."
        )

    def _from_reflectance(self, spectrum: Spectrum, values: Array) -> Array:
        values = np.where(
            (values < LEAST_REFLECTANCE) | (values > MOST_REFLECTANCE), np.nan, values
        )
        if self.is_reflectance:
            return values
        if self._wavelength_nm is None:
            raise InputError(
                f"{spectrum.source} is reflectance, and the scene is not. Estimating its light "
                "needs --wavelengths. If the scene is scaled reflectance, give --scale instead."
            )
        log.warning(
            "%s is reflectance and the scene is radiance or counts, so the light is estimated from "
            "the scene. A white reference is more accurate. If the scene is scaled reflectance, "
            "give --scale.",
            spectrum.source,
        )
        path, light = estimate_light(self._ground, self._wavelength_nm)
        return np.asarray(path + light * values)

    def _shows_sunlight(self, values: Array) -> bool:
        if (centres := self._wavelength_nm) is None:
            return False
        for wanted in ABSORPTIONS:
            gaps = np.abs(centres[:, None] - wanted)
            left, middle, right = values[gaps.argmin(0)]
            if gaps.min(0).max() < 12 and middle < DIP * (left + right) / 2:
                return True
        return False


def estimate_light(ground: Array, wavelength_nm: Array) -> tuple[Array, Array]:
    """Return each band's value for a black surface, and how much more a white one gives."""
    path = np.quantile(ground, DARKEST, axis=0)
    lit = ground - path
    relative = lit / np.quantile(lit, 0.99, axis=0).clip(1e-30)
    red, infrared = (np.abs(wavelength_nm - x).argmin() for x in (RED_NM, INFRARED_NM))
    greenness = relative[:, infrared] / relative[:, red].clip(1e-6)
    bare = np.flatnonzero(greenness <= np.quantile(greenness, BARE))
    chosen, distances = [], length(relative[bare])
    for _ in range(DIVERSE):
        chosen.append(bare[distances.argmax()])
        distances = np.minimum(distances, length(relative[bare] - relative[chosen[-1]]))
    return path, lit[chosen].mean(0) / np.interp(wavelength_nm, *BARE_GROUND)
