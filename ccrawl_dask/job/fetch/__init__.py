"""The `fetch` command: records themselves, to standard output, a folder or a WARC file."""
