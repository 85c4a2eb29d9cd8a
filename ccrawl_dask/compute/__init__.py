"""What every stage needs of Dask: staging, sorting, streaming results and scratch space."""
