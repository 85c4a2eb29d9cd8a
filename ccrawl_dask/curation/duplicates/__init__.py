"""Find documents with the same or nearly the same text, and choose the one to keep.

- `keys_of` turns a batch of texts into small keys, with the columns `KEY_FIELDS`.
- `find_duplicates` takes the keys of a whole corpus, with the columns `INPUT_SCHEMA`, and finds the clusters.
"""

from ccrawl_dask.curation.duplicates.find import INPUT_SCHEMA, find_duplicates
from ccrawl_dask.curation.duplicates.keys import KEY_FIELDS, keys_of
from ccrawl_dask.curation.duplicates.survivors import RESULT_SCHEMA

__all__ = ["INPUT_SCHEMA", "KEY_FIELDS", "RESULT_SCHEMA", "find_duplicates", "keys_of"]
