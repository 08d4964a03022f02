"""Jobs, which say what `detect` or `stim` does to each scene.

A job holds only settings and paths, so that it can be sent to a worker. What it loads there stays
in that process. The kernels are imported late, because a client and a scheduler never need them.

Each job has `scorer`, which makes the scorer for one scene; `loaded`, which holds what all scenes
share; `quick`, which is true if scoring is fast enough for larger strips; `uses_gpu`; and
`replaces`, which names the extra result files of an earlier run that are to be removed.
"""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from hyperswath_core.errors import InputError
from hyperswath_core.model.model import Mode, Model
from hyperswath_core.model.model_file import load_model
from hyperswath_core.scenes.opening import SceneOptions
from hyperswath_core.scenes.scene import Scene
from hyperswath_runtime.archive.scene_scorer import SceneScorer, SceneState
from hyperswath_runtime.stim.fusion import Fusion

if TYPE_CHECKING:
    from hyperswath_runtime.archive.stim_scorer import ReferenceScene
    from hyperswath_runtime.stim.scorer import Stim


@dataclass(frozen=True)
class DetectJob:
    """The job of `hyperswath detect`: score each scene with a trained model."""

    model: Path
    model_id: str
    mode: Mode
    false_alarm_rate: float
    backend: str
    frozen: bool = False

    replaces = ()

    @property
    def quick(self) -> bool:
        return self.mode == "pixel"

    @property
    def uses_gpu(self) -> bool:
        from hyperswath_runtime.backends.choice import CPU_ORDER

        return self.loaded[1] not in CPU_ORDER

    @cached_property
    def loaded(self) -> tuple[Model, str]:
        """The model, and the name of the back end that was chosen for it."""
        from hyperswath_runtime.backends.choice import choose_backend

        if (model := load_model(self.model)).id != self.model_id:
            raise InputError(f"{self.model} is not the model that this run began with.")
        return model, choose_backend(self.backend, model)

    def scorer(self, scene: Scene, threads: int, state: SceneState | None) -> SceneScorer:
        from hyperswath_runtime.adaptation.flight import Flight
        from hyperswath_runtime.archive.model_scorer import ModelScorer
        from hyperswath_runtime.detector import Detector

        model, backend = self.loaded
        detector = Detector(model, scene.calibration, backend, threads, scene.bands)
        flight = Flight(detector, scene.cube, self.frozen)
        return ModelScorer(scene, flight, self.mode, self.false_alarm_rate, state)


@dataclass(frozen=True)
class StimJob:
    """The job of `hyperswath stim`: find anomalies in each scene, with no model."""

    fusion: Fusion
    descriptors: bool = False  # whether to write the descriptors as well as the scores
    background: Path | None = None
    background_options: SceneOptions | None = None
    background_threads: int | None = field(default=None, repr=False)

    replaces = ("descriptors.hdr", "descriptors.img")
    quick = uses_gpu = False

    @cached_property
    def loaded(self) -> "ReferenceScene | None":
        """The reference scene, if a `background` was given."""
        from hyperswath_runtime.archive.stim_scorer import ReferenceScene

        if not self.background:
            return None
        scene = (self.background_options or SceneOptions()).open(self.background)
        return ReferenceScene.of(self._stim(scene, self.background_threads), scene)

    def scorer(self, scene: Scene, threads: int, state: SceneState | None) -> SceneScorer:
        from hyperswath_runtime.archive.stim_scorer import StimScorer

        return StimScorer(self._stim(scene, threads), scene, self.loaded, state)

    def _stim(self, scene: Scene, threads: int | None) -> "Stim":
        from hyperswath_runtime.stim.scorer import Stim

        return Stim(self.fusion, scene.calibration, scene.bands, threads, self.descriptors)


Job = DetectJob | StimJob
