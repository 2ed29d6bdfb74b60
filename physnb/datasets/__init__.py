"""The paper's datasets, read in place as their publishers lay them out. Nothing here writes to a user's copy."""
