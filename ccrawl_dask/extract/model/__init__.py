"""The `main` extractor: a small neural network that tells a page's content from what surrounds it."""

from pathlib import Path

MODEL_FILE = Path(__file__).with_name("weights.npz")
