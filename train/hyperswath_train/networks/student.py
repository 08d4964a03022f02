"""The student network, which scores one spectrum, and its conversion to and from arrays.

Its layers are those of the paper's Table 2, in any size.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from hyperswath_core.arrays import Array
from hyperswath_core.model.student import NORM_EPSILON, Student

# Maps each parameter's name in the torch module to the field of `Student` that stores it.
PARAMETERS = {
    "first.weight": "weight1",
    "first.bias": "bias1",
    "norm.weight": "gain",
    "norm.bias": "shift",
    "second.weight": "weight2",
    "second.bias": "bias2",
    "head.weight": "weight3",
    "head.bias": "bias3",
}


class StudentNet(nn.Module):
    def __init__(
        self, bands: int, classes: int, units: tuple[int, int], dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.first = nn.Linear(bands, units[0])
        self.norm = nn.LayerNorm(units[0], NORM_EPSILON)
        self.dropout = nn.Dropout(dropout)
        self.second = nn.Linear(*units)
        self.head = nn.Linear(units[1], classes)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.dropout(gelu(self.norm(self.first(x))))
        scores: Tensor = self.head(gelu(self.second(hidden)))
        return scores


def fold(net: StudentNet, bands: int, used: Array, mean: Array, transform: Array) -> Student:
    """Convert a trained network to a `Student`, with `transform` folded into its first layer.

    `net` was trained on `(spectra[used] - mean) @ transform`. The result takes plain spectra.
    """
    state = {PARAMETERS[k]: v.double().cpu().numpy() for k, v in net.state_dict().items()}
    state["weight1"] = state["weight1"] @ transform.T
    for name in ("weight1", "bias1"):  # LayerNorm would subtract this mean anyway
        state[name] -= state[name].mean(0)
    arrays = {name: array.astype(np.float32) for name, array in (state | {"mean": mean}).items()}
    return Student(bands, used, **arrays)


def unfold(student: Student) -> StudentNet:
    """Convert a `Student` back to a torch module, which takes `spectra[used] - mean`."""
    units = len(student.bias1), len(student.bias2)
    net = StudentNet(len(student.used), student.classes, units)
    net.load_state_dict({k: torch.tensor(getattr(student, v)) for k, v in PARAMETERS.items()})
    return net.eval().requires_grad_(False)


def reference_scores(student: Student, spectra: Array, dtype: torch.dtype = torch.float64) -> Array:
    """Score spectra with torch, from (..., bands) to (..., classes).

    Every back end has to reproduce the float64 result.
    """
    centred = torch.tensor(spectra[..., student.used], dtype=dtype) - torch.tensor(student.mean)
    scores: Array = unfold(student).to(dtype)(centred).numpy()
    return scores
