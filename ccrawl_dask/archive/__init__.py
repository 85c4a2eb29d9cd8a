"""Where bytes come from: checked reads, retries and the request budget."""
