"""`python -m ccrawl_dask`, the same program as `ccrawl-dask`."""

from ccrawl_dask.cli.main import main

if __name__ == "__main__":
    main()
