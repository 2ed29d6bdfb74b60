"""The small models: each one's architecture, and what it is trained to do."""
