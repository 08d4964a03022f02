"""The model that `train` and `load_model` return."""

from dataclasses import fields
from typing import Any

from hyperswath.api import notebook
from hyperswath.api.arguments import FileName, as_path, is_path, user_errors
from hyperswath_core.errors import InputError
from hyperswath_core.model import model_file
from hyperswath_core.model.describe import describe_model, describe_picks
from hyperswath_core.model.model import Model as CoreModel
from hyperswath_core.table import Table

ModelLike = CoreModel | FileName


class Model(CoreModel):
    """A trained model. `classes` names its targets, and `picks` the pixels it learned from."""

    @classmethod
    def of(cls, model: CoreModel) -> "Model":
        """Return the model as its file would load, which gives a new one its id."""
        if not model.id:
            model = model_file.model_from_bytes(model_file.model_to_bytes(model))
        return cls(**{field.name: getattr(model, field.name) for field in fields(model)})

    @user_errors()
    def save(self, path: FileName) -> None:
        """Write the `.hsw` file that `hyperswath train` would."""
        check_model_path(path)
        model_file.save_model(self, as_path("path", path))

    def __repr__(self) -> str:
        return f"<Model {self.id} for {', '.join(self.classes)}>"

    def _repr_html_(self) -> str:
        scenes = 1 + max((pick["scene"] for pick in self.picks), default=0)
        picks = Table(*describe_picks(self, [str(number + 1) for number in range(scenes)]))
        html = notebook.facts_table(describe_model(self))
        return html + notebook.figures_table(picks) if picks.rows else html


@user_errors()
def load_model(path: FileName) -> Model:
    """Read a `.hsw` file."""
    return Model.of(model_file.load_model(as_path("path", path)))


def as_model(model: Any) -> CoreModel:
    if isinstance(model, CoreModel):
        return model
    if not is_path(model):
        raise InputError(f"`model` must be a model or its path, not {type(model).__name__}.")
    return load_model(model)


def check_model_path(name: FileName) -> None:
    """Refuse to write a model over anything but another model."""
    path = as_path("path", name)
    if path.is_dir() or (path.exists() and path.suffix.lower() != ".hsw"):
        raise InputError(f"{path} exists and is not a .hsw model; choose another name.")
