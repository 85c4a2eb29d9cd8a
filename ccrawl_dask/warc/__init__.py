"""From locations to records: planning, coalescing, fetching and parsing."""
