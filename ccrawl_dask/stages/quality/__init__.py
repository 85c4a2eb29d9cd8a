"""Quality signals of a document, and the rules that remove documents by them."""

from ccrawl_dask.stages.quality.rules import Rules, judge
from ccrawl_dask.stages.quality.rules_file import load_rules
from ccrawl_dask.stages.quality.signals import SIGNALS

__all__ = ["SIGNALS", "Rules", "judge", "load_rules"]
