"""From a page's bytes to Markdown, its language and its simhash."""
