"""`--decontaminate`: reading benchmarks, and removing the documents that contain their items."""
