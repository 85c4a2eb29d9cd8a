"""Convert a payload to Markdown, and compute its language and simhash."""
