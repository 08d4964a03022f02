"""The settings of the one training loop. Symbols and equation numbers are the paper's."""

from dataclasses import dataclass

from hyperswath_core.errors import InputError

BAG_SIDE = 5
BAG_PIXELS = BAG_SIDE**2


@dataclass(frozen=True)
class Recipe:
    """The field defaults are the published settings."""

    name: str = "paper"
    whiten: bool = False  # else z-scores
    implants: bool = False  # whether the student also learns from made-up spectra

    student_units: tuple[int, int] = (128, 64)
    encoder_units: tuple[int, int] = (128, 64)
    branch_units: tuple[int, int] = (64, 32)
    dropout: float = 0.1
    output_bias: float = -4.0  # a noisy-OR over 25 pixels saturates if they start near one half
    gated: bool = True  # else the branches are averaged
    builds_on_student: bool = False  # whether the teacher corrects the student, or starts afresh

    spatial_neighbours: int = 8
    spectral_neighbours: int = 10
    sigma_r: float = 3.0
    sigma_x: float = 0.5
    sigma_h: float = 1.0
    relative_sigmas: bool = False  # whether those two are in units of the bag's own spread
    momentum: float = 0.99  # m
    rebuild_epochs: int = 5  # R

    kl_weight: float = 0.1  # beta
    topology_weight: float = 0.05  # lambda

    refine_steps: int = 10
    refine_rate: float = 0.05  # eta
    smoothing_weight: float = 0.1  # mu
    label_weight: float = 1.0  # xi

    soft_weight: float = 1.0  # of Eq. 34; at 0 nothing is distilled
    least_confidence: float = 0.2  # tau
    bag_weight: float = 1.0  # alpha
    manifold_weight: float = 0.01  # rho
    consistency_weight: float = 0.05  # kappa
    noise: float = 0.02
    band_erasure: float = 0.15
    brightness: float = 0.1

    epochs: int = 200
    epoch_batches: int = 0  # or 0 for as many as the points fill
    warm_up_epochs: int = 20
    batch_bags: int = 32
    learning_rate: float = 1e-3
    final_learning_rate: float = 1e-6
    ramp_steps: int = 1  # over which the learning rate rises
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 1e-4
    decoupled_decay: bool = False  # AdamW, on the matrices alone

    teacher_share: float = 0.5  # gamma


PAPER = Recipe()
DEFAULT = Recipe(
    name="default",
    whiten=True,
    implants=True,
    encoder_units=(32, 16),
    branch_units=(16, 8),
    dropout=0.0,
    output_bias=0.0,
    builds_on_student=True,
    spectral_neighbours=24,  # the Gaussian alone sets the members; sorting costs half the time
    sigma_x=0.7,
    sigma_h=0.5,
    relative_sigmas=True,
    label_weight=0.1,
    soft_weight=0.005,
    bag_weight=0.005,
    manifold_weight=1e-4,
    consistency_weight=0.0,
    epochs=60,
    epoch_batches=10,
    warm_up_epochs=15,
    batch_bags=8,
    learning_rate=3e-3,
    ramp_steps=20,
    betas=(0.9, 0.99),
    weight_decay=2.0,
    decoupled_decay=True,
)
RECIPES = {recipe.name: recipe for recipe in (DEFAULT, PAPER)}


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise InputError(f"There is no recipe {name!r}; choose {' or '.join(RECIPES)}.")
    return RECIPES[name]
