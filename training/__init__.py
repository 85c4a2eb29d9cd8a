"""Training the `main` extractor's model: `python -m training DATA`."""
