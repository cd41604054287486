"""Modules that resample images, or rearrange their pixels."""

from __future__ import annotations

from .. import functional
from ._factory import Configured, layer


class _Resampler(Configured):
    def extra_repr(self) -> str:
        """Return the settings that are given."""
        given = [name for name in self._settings if getattr(self, name) is not None]
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in given)


Upsample = layer(__name__, "Upsample", functional.interpolate, _Resampler, without="antialias")
UpsamplingNearest2d = layer(
    __name__, "UpsamplingNearest2d", functional.upsample_nearest, _Resampler
)
UpsamplingBilinear2d = layer(
    __name__, "UpsamplingBilinear2d", functional.upsample_bilinear, _Resampler
)
PixelShuffle = layer(__name__, "PixelShuffle", functional.pixel_shuffle)
PixelUnshuffle = layer(__name__, "PixelUnshuffle", functional.pixel_unshuffle)
ChannelShuffle = layer(__name__, "ChannelShuffle", functional.channel_shuffle)
Unfold = layer(__name__, "Unfold", functional.unfold)
Fold = layer(__name__, "Fold", functional.fold)
