"""Reading a page's HTML as blocks of text, and writing those as Markdown."""
