"""From a payload to Markdown, with its language and its simhash."""
