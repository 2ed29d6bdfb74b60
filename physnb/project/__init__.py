"""The checkout: where notebooks keep their results, and how DVC runs them. Nothing else in the package knows of it."""

from physnb.project.run import Run
from physnb.project.sources import ROOT

__all__ = ["ROOT", "Run"]
