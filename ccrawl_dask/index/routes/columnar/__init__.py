"""The columnar index, read as Parquet through ranged requests.

A query reads each crawl's manifest, and the footers of the subsets that can match: 300 files each in a real crawl.
It skips the row groups that their statistics rule out, reads the narrow columns that the filters need, and then
the other columns of only those row groups that have a match. A row group is the smallest unit, so one small site
still costs one. A task keeps one row group's matches, compressed, so memory does not grow with a file's size.
"""
