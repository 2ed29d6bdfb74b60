"""Say how to install what the core does without."""

from importlib.util import find_spec


def require(extra: str, purpose: str, *modules: str) -> None:
    """The command names no package index, since physnb is on none."""
    if missing := [name for name in modules if find_spec(name) is None]:
        command = f"pip install '.[{extra}]'"
        raise ImportError(f"{purpose} needs {', '.join(missing)}. In a clone of physnb, run: {command}")
