"""The columnar index, read as Parquet through ranged requests."""
