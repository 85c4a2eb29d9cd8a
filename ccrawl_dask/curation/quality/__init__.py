"""Quality signals of a document, and the rules that remove documents by them."""

from ccrawl_dask.curation.quality.rules import Rules, judge
from ccrawl_dask.curation.quality.rules_file import load_rules
from ccrawl_dask.curation.quality.signals import SIGNALS

__all__ = ["SIGNALS", "Rules", "judge", "load_rules"]
