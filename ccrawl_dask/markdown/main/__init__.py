"""The `main` extractor: a small network that tells a page's content from what surrounds it."""
