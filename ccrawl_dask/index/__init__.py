"""Choosing captures: crawls, urlkeys, index readers, saved lists and reductions."""
