"""Reading and editing Markdown, for the stages and passes that work on a document's text."""
