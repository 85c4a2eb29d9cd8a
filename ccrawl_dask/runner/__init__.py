"""The one runner behind every command that writes a dataset. It takes a source and a list of steps."""
