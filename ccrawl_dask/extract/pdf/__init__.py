"""Convert the text layer of a PDF to Markdown, with PDFium."""
