"""Whole jobs: the job file, opening a cluster, and running from a source to an output."""
