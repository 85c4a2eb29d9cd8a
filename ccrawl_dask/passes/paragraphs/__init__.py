"""`--dedup-paragraphs`: finding the long paragraphs that recur across documents, and cutting them out."""
