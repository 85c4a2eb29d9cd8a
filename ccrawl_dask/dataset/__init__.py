"""Resumable Parquet output: manifest, plan, parts, report and card."""
