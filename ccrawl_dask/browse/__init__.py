"""What is done with a finished dataset: `dump` hands it on, and `inspect` shows what is in it."""
