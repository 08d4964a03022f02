"""The recipes: named sets of settings for training.

A bag is a 5 x 5 patch of pixels with one label for the whole patch. Each recipe trains a teacher,
and distils it into the student network, which scores one spectrum at a time. Symbols and equation
numbers are those of the Hyper-VMIL paper; docs/methods.md describes both recipes.
"""

from dataclasses import dataclass, replace

from hyperswath_core.errors import InputError
from hyperswath_core.model.model import TargetKind

BAG_SIDE = 5
BAG_PIXELS = BAG_SIDE**2


@dataclass(frozen=True)
class HypergraphRecipe:
    """The settings for a teacher that sees a whole bag. The defaults are the published ones."""

    name: str = "paper"

    student_units: tuple[int, int] = (128, 64)
    encoder_units: tuple[int, int] = (128, 64)
    branch_units: tuple[int, int] = (64, 32)
    dropout: float = 0.1
    output_bias: float = -4.0  # a noisy-OR over 25 pixels saturates if they start near one half
    gated: bool = True  # if False, the teacher's two branches are averaged

    spatial_neighbours: int = 8  # in each hyperedge, besides its centre
    spectral_neighbours: int = 10
    sigma_r: float = 3.0  # Gaussian bandwidth for the distance between pixel positions
    sigma_x: float = 0.5  # Gaussian bandwidth for the distance between spectra
    sigma_h: float = 1.0  # Gaussian bandwidth for the distance between embeddings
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
    warm_up_epochs: int = 20
    batch_bags: int = 32
    learning_rate: float = 1e-3
    final_learning_rate: float = 1e-6
    weight_decay: float = 1e-4

    teacher_share: float = 0.5  # gamma: the teacher's share when Context Mode mixes both networks


@dataclass(frozen=True)
class EnsembleRecipe:
    """The settings for a teacher that averages several networks, each scoring one spectrum."""

    name: str = "default"
    whiten: bool = True  # if False, each band is standardised on its own (z-scores)

    members: int = 4  # networks in the ensemble
    member_units: tuple[int, int] = (32, 16)
    teacher_steps: int = 720
    batch_bags: int = 8
    bag_weight: float = 0.005  # of the loss on the bags' labels, beside that on the implants
    learning_rate: float = 5e-3
    weight_decay: float = 2.0

    student_units: tuple[int, int] = (16, 8)  # for one or two classes; see `units_for`
    student_steps: int = 2000

    def for_kind(self, kind: TargetKind) -> "EnsembleRecipe":
        """Adjust the recipe to the kind of target that the points show.

        For `unlike` targets the teacher learns a formula, which it cannot overfit. So it learns
        faster and with less decay.
        """
        return replace(self, weight_decay=0.1, learning_rate=1e-2) if kind == "unlike" else self

    def units_for(self, classes: int) -> tuple[int, int]:
        """Return the student's hidden units, with 8 more in each layer for every 3 more classes."""
        more = 8 * (classes // 3)
        return self.student_units[0] + more, self.student_units[1] + more


Recipe = HypergraphRecipe | EnsembleRecipe
PAPER, DEFAULT = HypergraphRecipe(), EnsembleRecipe()
RECIPES: dict[str, Recipe] = {DEFAULT.name: DEFAULT, PAPER.name: PAPER}


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise InputError(f"There is no recipe {name!r}; choose {' or '.join(RECIPES)}.")
    return RECIPES[name]
