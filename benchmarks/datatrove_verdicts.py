"""Print datatrove's verdict on each text of a JSON list. Runs in datatrove's own environment.

The output is a JSON object: the CPU seconds taken, and for each text the rule that removed it, or null.
"""

import json
import sys
import time

from datatrove.data import Document
from datatrove.pipeline.filters import (
    C4QualityFilter,
    FineWebQualityFilter,
    GopherQualityFilter,
    GopherRepetitionFilter,
)

# In the order of FineWeb's recipe. C4's filter also cuts lines from the document that the last one sees.
FILTERS = (
    GopherRepetitionFilter(),
    GopherQualityFilter(),
    C4QualityFilter(filter_no_terminal_punct=False),
    FineWebQualityFilter(),
)


def verdict(text: str) -> str | None:
    document = Document(text=text, id="")
    for step in FILTERS:
        result = step.filter(document)
        if result is not True:
            return result[1]
    return None


if __name__ == "__main__":
    texts = json.load(sys.stdin)
    verdict("This loads the tokenizer.")
    started = time.process_time()
    verdicts = [verdict(text) for text in texts]
    json.dump({"cpu_seconds": time.process_time() - started, "verdicts": verdicts}, sys.stdout)
