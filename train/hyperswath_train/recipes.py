"""The settings of the one training loop. Symbols and equation numbers are the paper's."""

from dataclasses import dataclass

from hyperswath_core.errors import InputError


@dataclass(frozen=True)
class Recipe:
    """The field defaults are the published settings."""

    name: str = "paper"
    whiten: bool = False  # else z-scores

    student_units: tuple[int, int] = (128, 64)
    encoder_units: tuple[int, int] = (128, 64)
    branch_units: tuple[int, int] = (64, 32)
    dropout: float = 0.1

    spatial_neighbours: int = 8
    spectral_neighbours: int = 10
    sigma_r: float = 3.0
    sigma_x: float = 0.5
    sigma_h: float = 1.0
    momentum: float = 0.99  # m
    rebuild_epochs: int = 5  # R

    kl_weight: float = 0.1  # beta
    topology_weight: float = 0.05  # lambda

    refine_steps: int = 10
    refine_rate: float = 0.05  # eta
    smoothing_weight: float = 0.1  # mu
    label_weight: float = 1.0  # xi

    least_confidence: float = 0.2  # tau
    bag_weight: float = 1.0  # alpha
    manifold_weight: float = 0.01  # rho
    consistency_weight: float = 0.05  # kappa
    noise: float = 0.02
    band_erasure: float = 0.15
    brightness: float = 0.1

    epochs: int = 200
    warm_up_epochs: int = 20
    batch_bags: int = 32
    learning_rate: float = 1e-3
    final_learning_rate: float = 1e-6
    weight_decay: float = 1e-4

    teacher_share: float = 0.5  # gamma
    stride: int = 5  # of the bags in Context Mode


PAPER = Recipe()
DEFAULT = Recipe(name="default", whiten=True, epochs=50, warm_up_epochs=5)
RECIPES = {recipe.name: recipe for recipe in (DEFAULT, PAPER)}


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise InputError(f"There is no recipe {name!r}; choose {' or '.join(RECIPES)}.")
    return RECIPES[name]
