"""Print datatrove's verdict on each text of a JSON list. Runs in datatrove's own environment.

The output is a JSON object: the CPU seconds taken, and for each text the rule that removed it, or null.
"""

import json
import sys
import time

from datatrove.data import Document
from datatrove.pipeline.filters import FineWebQualityFilter, GopherQualityFilter, GopherRepetitionFilter

FILTERS = (GopherRepetitionFilter(), GopherQualityFilter(), FineWebQualityFilter())


def verdict(text: str) -> str | None:
    for step in FILTERS:
        result = step.filter(Document(text=text, id=""))
        if result is not True:
            return result[1]
    return None


if __name__ == "__main__":
    texts = json.load(sys.stdin)
    verdict("This loads the tokenizer.")
    started = time.process_time()
    verdicts = [verdict(text) for text in texts]
    json.dump({"cpu_seconds": time.process_time() - started, "verdicts": verdicts}, sys.stdout)
