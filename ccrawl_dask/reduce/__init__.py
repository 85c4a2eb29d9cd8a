"""Keeping fewer captures: the nearest, the latest, one per payload, or those that a dataset lacks."""
