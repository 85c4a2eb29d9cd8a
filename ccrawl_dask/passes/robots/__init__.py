"""The pass behind `--respect robots`: looking robots.txt up in the archive, and applying it."""
