"""Context Mode for a model that adapts in flight, where the runtime supplies the pixel scores."""

import torch
from torch import Tensor, nn

from hyperswath_train.networks.sliding_context import SlidingContextNet
from hyperswath_train.recipes import BAG_SIDE


class AdaptedContextNet(nn.Module):
    """Runs the teacher of a `SlidingContextNet` on given scores, with the floor at zero."""

    halo, stride = BAG_SIDE // 2, 1

    def __init__(self, net: SlidingContextNet) -> None:
        super().__init__()
        self.net = net

    def forward(self, tile: Tensor) -> Tensor:
        """Map (lines, samples, bands + classes) to log-odds for all but the outer `halo` pixels.

        The last channels hold each class's pixel scores. An invalid pixel is NaN in every channel.
        """
        bands, channels = self.net.bands, tile.flatten(0, 1)
        scores = channels[:, bands:]
        invalid = scores[:, :1].isnan()

        def inputs_at(pixels: Tensor) -> Tensor:
            # Standardising is the main cost, so only the pixels that the network reads pay it.
            return self.net.standardise(channels[pixels][None, :, :bands])[0][:, :bands]

        return self.net.add_context(
            inputs_at,
            torch.where(invalid, 0.0, scores),
            (~invalid).to(tile.dtype),
            (tile.shape[0], tile.shape[1]),
            floor=0.0,
        )
