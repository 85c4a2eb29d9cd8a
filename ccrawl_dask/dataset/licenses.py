"""The licence identifiers that the Hugging Face Hub accepts in a card. It refuses a commit with any other."""

from __future__ import annotations

import re

_IDENTIFIERS = """
    afl-3.0 agpl-3.0 apache-2.0 artistic-2.0 bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear bsl-1.0 c-uda cc
    cc0-1.0 cc-by-2.0 cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cc-by-nc-2.0 cc-by-nc-3.0
    cc-by-nc-4.0 cc-by-nd-4.0 cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0 cc-by-nc-sa-3.0 cc-by-nc-sa-4.0
    cdla-permissive-1.0 cdla-permissive-2.0 cdla-sharing-1.0 ecl-2.0 epl-1.0 epl-2.0 etalab-2.0 eupl-1.1 gfdl gpl
    gpl-2.0 gpl-3.0 isc lgpl lgpl-2.1 lgpl-3.0 lgpl-lr lppl-1.3c mit mpl-2.0 ms-pl ncsa odbl odc-by ofl-1.1
    openrail osl-3.0 pddl postgresql unlicense wtfpl zlib unknown other
"""
# Licences that have only one version, which people write or leave out.
_ALIASES = {"cc0": "cc0-1.0", "odc-by-1.0": "odc-by", "odbl-1.0": "odbl", "pddl-1.0": "pddl"}


def hub_license(name: str) -> str:
    """The Hub's identifier for a licence, or "other".

    >>> [hub_license(name) for name in ("CC0", "CC BY-SA 4.0", "Apache 2", "my own terms")]
    ['cc0-1.0', 'cc-by-sa-4.0', 'apache-2.0', 'other']
    """
    known = {**{one: one for one in _IDENTIFIERS.split()}, **_ALIASES}
    return next((found for spelled, found in known.items() if _bare(spelled) == _bare(name)), "other")


def _bare(name: str) -> str:
    return re.sub(r"\.0$|licen[sc]e$|[\s_-]", "", name.strip().lower())
