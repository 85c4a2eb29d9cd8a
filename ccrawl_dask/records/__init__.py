"""From locations to records: the one iterator, the `fetch` command's outputs and ledger, and estimates."""
