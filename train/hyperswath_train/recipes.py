"""The recipes: named sets of settings for the one training loop.

A bag is a 5 x 5 patch of pixels with one label for the whole patch. The student network scores one
spectrum at a time, and the teacher network sees a whole bag. Symbols and equation numbers are those
of the Hyper-VMIL paper; docs/methods.md describes both recipes.
"""

from dataclasses import dataclass, replace

from hyperswath_core.errors import InputError
from hyperswath_core.model.model import TargetKind

BAG_SIDE = 5
BAG_PIXELS = BAG_SIDE**2


@dataclass(frozen=True)
class Recipe:
    """The settings of one training run. The fields' defaults are the published settings."""

    name: str = "paper"
    whiten: bool = False  # if False, each band is standardised on its own (z-scores)
    implants: bool = False  # whether the student also learns from made-up spectra

    student_units: tuple[int, int] = (128, 64)
    encoder_units: tuple[int, int] = (128, 64)
    branch_units: tuple[int, int] = (64, 32)
    dropout: float = 0.1
    output_bias: float = -4.0  # a noisy-OR over 25 pixels saturates if they start near one half
    gated: bool = True  # if False, the teacher's two branches are averaged
    # If True, the teacher corrects the student's scores; if False, it scores from scratch.
    builds_on_student: bool = False

    spatial_neighbours: int = 8  # in each hyperedge, besides its centre
    spectral_neighbours: int = 10
    sigma_r: float = 3.0  # Gaussian bandwidth for the distance between pixel positions
    sigma_x: float = 0.5  # Gaussian bandwidth for the distance between spectra
    sigma_h: float = 1.0  # Gaussian bandwidth for the distance between embeddings
    # If True, sigma_x and sigma_h are in units of the bag's own spread.
    relative_sigmas: bool = False
    momentum: float = 0.99  # m: momentum of the moving average of the teacher's encoder
    rebuild_epochs: int = 5  # R: epochs between rebuilds of the spectral hypergraphs

    kl_weight: float = 0.1  # beta: keeps the teacher's posterior close to the student's scores
    topology_weight: float = 0.05  # lambda: keeps the posterior smooth over the hypergraphs

    refine_steps: int = 10  # gradient steps that refine the teacher's posterior (CTPR)
    refine_rate: float = 0.05  # eta: the size of each step
    smoothing_weight: float = 0.1  # mu: weight of smoothness over the hypergraphs in the refinement
    label_weight: float = 1.0  # xi: weight of the bag's label in the refinement

    soft_weight: float = 1.0  # weight of the distillation loss (Eq. 34); at 0 nothing is distilled
    least_confidence: float = 0.2  # tau: distillation weight of a completely uncertain pixel
    bag_weight: float = 1.0  # alpha: weight of the student's loss on the bag labels
    manifold_weight: float = 0.01  # rho: keeps the student's output smooth over the hypergraphs
    consistency_weight: float = 0.05  # kappa: keeps the student's output stable under perturbation
    noise: float = 0.02  # the perturbation adds noise with this standard deviation,
    band_erasure: float = 0.15  # zeroes each band with this probability,
    brightness: float = 0.1  # and scales each spectrum up or down by at most this fraction

    epochs: int = 200
    epoch_batches: int = 0  # batches per epoch; 0 derives the number from the number of points
    warm_up_epochs: int = 20
    batch_bags: int = 32
    learning_rate: float = 1e-3
    final_learning_rate: float = 1e-6
    ramp_steps: int = 1  # the learning rate rises to its full value over this many steps
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 1e-4
    decoupled_decay: bool = False  # if True, use AdamW and decay only the weight matrices

    teacher_share: float = 0.5  # gamma: the teacher's share when Context Mode mixes both networks


PAPER = Recipe()
DEFAULT = Recipe(
    name="default",
    whiten=True,
    implants=True,
    student_units=(32, 16),
    encoder_units=(32, 16),
    branch_units=(16, 8),
    dropout=0.0,
    output_bias=0.0,
    builds_on_student=True,
    # Every pixel of the bag is a neighbour, so the Gaussian weight alone decides membership.
    # Sorting to find the nearest ones would take half of the time.
    spectral_neighbours=24,
    sigma_x=0.7,
    sigma_h=0.5,
    relative_sigmas=True,
    label_weight=0.1,
    soft_weight=0.005,
    bag_weight=0.005,
    manifold_weight=1e-4,
    consistency_weight=0.0,
    epochs=60,
    epoch_batches=12,
    warm_up_epochs=15,
    batch_bags=8,
    learning_rate=5e-3,
    ramp_steps=20,
    betas=(0.9, 0.99),
    weight_decay=2.0,
    decoupled_decay=True,
)
RECIPES = {recipe.name: recipe for recipe in (DEFAULT, PAPER)}


def recipe_for_kind(recipe: Recipe, kind: TargetKind) -> Recipe:
    """Adjust a recipe to the kind of target that the points show.

    For `unlike` targets the student learns a formula, which it cannot overfit. So it learns faster
    and with less decay.
    """
    return replace(recipe, weight_decay=0.1, learning_rate=1e-2) if kind == "unlike" else recipe


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise InputError(f"There is no recipe {name!r}; choose {' or '.join(RECIPES)}.")
    return RECIPES[name]
