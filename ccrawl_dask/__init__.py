"""Turn the Common Crawl pages you choose into Markdown datasets, on Dask."""
