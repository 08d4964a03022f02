"""`evaluate` and `evaluate_split`, which `hyperswath evaluate` calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from hyperswath.api import notebook
from hyperswath.api.arguments import (
    LARGEST_SEED,
    FileName,
    as_integer,
    as_number,
    as_path,
    user_errors,
)
from hyperswath.api.models import ModelLike, as_model
from hyperswath.api.points import PointsLike, as_points
from hyperswath.api.scenes import SceneLike, as_scene
from hyperswath_core.files import make_folder
from hyperswath_core.labels.points import Point
from hyperswath_core.model.model import Model
from hyperswath_core.progress import Progress, no_progress
from hyperswath_core.scenes.fingerprint import was_trained_on
from hyperswath_core.scenes.scene import Scene
from hyperswath_core.table import Table, write_tables
from hyperswath_train.evaluation import comparison
from hyperswath_train.evaluation.split import describe_split, split_scene
from hyperswath_train.evaluation.verdict import verdict
from hyperswath_train.recipes import recipe_named

if TYPE_CHECKING:
    import pandas

NO_RECORD = (
    "This model does not record its training scenes. If this is one, the figures flatter it."
)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """How a model and the classical detectors did on a scene with known targets."""

    verdict: str
    training_scene: bool | None  # whether the model was trained on it; None if it cannot tell
    notes: list[str]
    tables: list[Table]  # two for each class, as the command prints them
    classes: list[comparison.ClassResult]  # each with every detector's map of scores

    @user_errors()
    def to_pandas(self) -> "pandas.DataFrame":
        """Return all the figures, with a row for each class and detector."""
        import pandas

        rows: dict[tuple[str, object], dict[str, object]] = {}
        for number, table in enumerate(self.tables):
            name = self.classes[number // 2].name
            for row in table.rows:
                rows.setdefault((name, row["detector"]), {"class": name}).update(row)
        return pandas.DataFrame(rows.values())

    @user_errors()
    def save(self, folder: FileName) -> None:
        """Write `evaluation.json` and the plots, as the command does into its `-o` folder."""
        from hyperswath_train.evaluation.plots import save_plots

        make_folder(path := as_path("folder", folder))
        facts = {"verdict": self.verdict, "training_scene": self.training_scene}
        write_tables(path / "evaluation.json", self.tables, {}, **facts, notes=self.notes)
        save_plots(self.classes, path)

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self.notes])

    def _repr_html_(self) -> str:
        text = map(notebook.paragraph, [self.verdict, *self.notes])
        return "".join([*text, *map(notebook.figures_table, self.tables)])


@user_errors()
def evaluate(
    model: ModelLike,
    scene: SceneLike,
    truth: PointsLike,
    *,
    classes: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    crs: str | int = "",
    false_alarm_rate: float = 1e-4,
    frozen: bool = False,
    progress: Progress = no_progress,
    **scene_options: Any,
) -> Evaluation:
    """Measure a model on known targets, in both modes, beside the classical detectors.

    `truth` is anything that `train` takes as `points`. The keywords are the command's options, and
    those of `open_scene`.
    """
    loaded, opened = as_model(model), as_scene(scene, scene_options)
    targets = as_points("truth", truth, [opened], classes, columns, crs)
    rate, seen = as_number("false_alarm_rate", false_alarm_rate), was_trained_on(loaded, opened)
    return _measure(loaded, opened, targets, rate, frozen, seen, progress)


@user_errors()
def evaluate_split(
    scene: SceneLike,
    truth: PointsLike,
    *,
    guard: int | None = None,
    recipe: str = "default",
    seed: int = 0,
    classes: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    crs: str | int = "",
    false_alarm_rate: float = 1e-4,
    frozen: bool = False,
    progress: Progress = no_progress,
    **scene_options: Any,
) -> Evaluation:
    """Train on one part of a scene and evaluate on the rest, as `evaluate --split` does.

    `progress` follows the training, which takes most of the time.
    """
    settings, seed = recipe_named(str(recipe)), as_integer("seed", seed, 0, LARGEST_SEED)
    guard = None if guard is None else as_integer("guard", guard, 0)
    opened, rate = as_scene(scene, scene_options), as_number("false_alarm_rate", false_alarm_rate)
    targets = as_points("truth", truth, [opened], classes, columns, crs)

    from hyperswath_train.build import build_model  # torch is slow to import, and is an extra

    training, test = split_scene(opened, targets, guard, seed)
    model = build_model([training[0]], training[1], settings, seed, progress=progress)
    evaluation = _measure(model, *test, rate, frozen, False, no_progress)
    return replace(evaluation, notes=describe_split((opened, targets), training, test).splitlines())


def _measure(
    model: Model,
    scene: Scene,
    targets: Sequence[Point],
    rate: float,
    frozen: bool,
    training_scene: bool | None,
    progress: Progress,
) -> Evaluation:
    results = comparison.evaluate(model, scene, targets, rate, progress, frozen)
    tables = [table for each in results for table in comparison.tabulate(each, rate)]
    summary = verdict(results, rate, bool(training_scene))
    notes = [NO_RECORD] if training_scene is None else []
    return Evaluation(summary, training_scene, notes, tables, results)
