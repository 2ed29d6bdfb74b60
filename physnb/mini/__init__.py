"""The simulated world and the training of the small models that live in it."""
