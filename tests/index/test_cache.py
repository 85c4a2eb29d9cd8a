import os
import shutil
from dataclasses import replace

import pyarrow as pa

from ccrawl_dask.index.cache import WHOLE, Cache

TABLE = pa.table({"bytes": [os.urandom(1000)]})


def test_it_leaves_half_the_free_space_and_still_knows_when_the_query_is_whole(private_cache):
    roomy = Cache.open("a query")
    free = shutil.disk_usage(roomy.folder.parent).free
    assert free / 4 < roomy.spare < free
    roomy.put("0" + WHOLE, TABLE)
    assert roomy.get("0" + WHOLE) == TABLE

    full = replace(roomy, spare=2 * free)
    assert full.remember("1" + WHOLE, lambda: TABLE) == TABLE
    assert full.get("1" + WHOLE) is None
    full.clear_once_whole(3)
    assert full.folder.exists()
    full.clear_once_whole(2)
    assert not full.folder.exists()
