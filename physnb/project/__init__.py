"""The checkout: where notebooks keep their results, and how DVC runs them. Nothing else in the package knows of it."""

from physnb.project.run import ROOT, Run

__all__ = ["ROOT", "Run"]
