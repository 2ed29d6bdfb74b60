"""Physis-Lang: physics captions, their benchmark, and the evolution of the instruction that yields them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
