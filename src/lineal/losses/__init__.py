"""Loss functions of a target y and a score z. A loss never sees X."""

from lineal.losses import registry
from lineal.losses.base import Loss
from lineal.losses.registry import *  # noqa: F403

__all__ = ["Loss"]
__all__ += registry.__all__
