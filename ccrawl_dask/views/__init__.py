"""Charts, previews and counts for people to read."""
