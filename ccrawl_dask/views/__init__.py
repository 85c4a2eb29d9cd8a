"""Charts and previews for notebooks."""
