"""FineWeb's steps from WARC files to MinHash signatures, in two processes. Runs in datatrove's own environment.

Usage: python datatrove_corpus.py WARC_FOLDER OUT
FineWeb's URL and language filters are left out, because they download their lists and their model.
"""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import MinhashDedupSignature
from datatrove.pipeline.extractors import Trafilatura
from datatrove.pipeline.filters import (
    C4QualityFilter,
    FineWebQualityFilter,
    GopherQualityFilter,
    GopherRepetitionFilter,
)
from datatrove.pipeline.readers import WarcReader
from datatrove.pipeline.writers import JsonlWriter

if __name__ == "__main__":
    warcs, out = sys.argv[1:]
    steps = [
        WarcReader(warcs, glob_pattern="*.warc.gz"),
        # The default of one second also limits its child's start, and a busy machine then skips every page.
        Trafilatura(favour_precision=True, timeout=10),
        GopherRepetitionFilter(),
        GopherQualityFilter(),
        C4QualityFilter(filter_no_terminal_punct=False),
        FineWebQualityFilter(),
        JsonlWriter(f"{out}/corpus", compression=None),
        MinhashDedupSignature(f"{out}/signatures"),
    ]
    LocalPipelineExecutor(steps, tasks=2, workers=2, logging_dir=f"{out}/logs").run()
