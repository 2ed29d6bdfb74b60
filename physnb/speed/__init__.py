"""The benchmark of inversion at full size. `python -m physnb.speed` needs no Jupyter, DVC or download."""
