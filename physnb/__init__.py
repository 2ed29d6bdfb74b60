"""Invert a video diffusion sampler, and read physical plausibility from its hidden states.

Data and imports flow one way: clips, backbone, flow, hooks, cache, probes, plots. Throughout, `t` is the position
on the sampler's grid, 1 clean and 0 noise, and `sigma` is the share of noise there.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
