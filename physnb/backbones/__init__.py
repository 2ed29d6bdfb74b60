"""Models behind one interface. Only an adapter knows which model it has."""
