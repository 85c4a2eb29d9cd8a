"""`curate`: from an export to a corpus, without junk, duplicates and pages that opted out."""
