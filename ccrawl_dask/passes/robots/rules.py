"""What one robots.txt says about a URL: RFC 9309's rules, and the lines that refuse AI training."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from protego import Protego

from ccrawl_dask.extract.metadata.opt_out import refuses_training

_ORIGIN = re.compile(r"(https?)://(?:[^/?#]*@)?([^/?#]*)", re.IGNORECASE)
_AGENT_LINE = re.compile(r"\s*user[- ]?agent\s*[:\s]([^#]*).*", re.IGNORECASE)
# A crawler's name ends where its version begins, as in `GPTBot/1.0`.
_AGENT_NAME = re.compile(r"[\w.-]+")
_SIGNALS = ("Content-Usage", "Content-Signal")
_SIGNAL_LINE = re.compile(r"\s*(content-usage|content-signal)\s*:\s*(/\S*)?([^#]*).*", re.IGNORECASE)
_RULE_LINE = re.compile(r"\s*(?:dis)?allow\b", re.IGNORECASE)
# It allows everything, and like any rule it ends a group's list of crawlers.
_EMPTY_RULE = "disallow:"


class Robots:
    def __init__(self, content: str) -> None:
        lines = list(_with_one_agent_a_line(content))
        self._rules = Protego.parse(
            "\n".join(_EMPTY_RULE if _SIGNAL_LINE.match(one) else one for one in lines)
        )
        # A signal is matched against a path as a rule is, so each kind is read as a file of rules of its own.
        self._signals = {
            name: Protego.parse("\n".join(_signals_as_rules(name, lines)))
            for name in _SIGNALS
            if name.lower() in content.lower()
        }

    def objection(self, url: str, agents: Sequence[str]) -> str | None:
        """Why the URL may not be used, as the end of a sentence about the file. None if it may."""
        # Rules are about the path and query. Python refuses to parse some hosts that crawls have.
        url = "http://host/" + _ORIGIN.sub("", url, count=1).removeprefix("/")
        for agent in agents:
            if not self._rules.can_fetch(url, _whole_name(agent)):
                return f"forbids it to {agent}"
        for name, signals in self._signals.items():
            if not all(
                signals.can_fetch(url, _whole_name(agent)) for agent in (*agents, "any-other-crawler")
            ):
                return f"refuses AI training by {name}"
        return None


def origin_of(url: str) -> str | None:
    """The scheme and host. What is not on the web has no robots.txt."""
    if not (match := _ORIGIN.match(url)):
        return None
    scheme, host = match[1].lower(), match[2].lower()
    return f"{scheme}://{host.removesuffix(':443' if scheme == 'https' else ':80')}"


def _with_one_agent_a_line(content: str) -> Iterator[str]:
    for line in content.splitlines():
        if agents := _AGENT_LINE.match(line):
            names = re.split(r"[,;\s]+", re.sub(r"\([^()]*\)", " ", agents[1]).strip())
            yield from (f"user-agent: {_whole_name(name)}" for name in names if name)
        else:
            yield line


def _whole_name(agent: str) -> str:
    """RFC 9309 compares whole names. Without brackets, Protego would give Applebot's rules to Applebot-Extended."""
    name = _AGENT_NAME.search(agent)
    return f"[{name[0]}]" if name else agent


def _signals_as_rules(name: str, lines: Sequence[str]) -> Iterator[str]:
    # A signal that stands before any group is meant for all crawlers.
    yield from ("user-agent: *", _EMPTY_RULE)
    for line in lines:
        signal = _SIGNAL_LINE.match(line)
        if (
            signal
            and signal[1].lower() == name.lower()
            and (refuses := refuses_training(signal[3])) is not None
        ):
            yield f"{'disallow' if refuses else 'allow'}: {signal[2] or '/'}"
        elif signal or _RULE_LINE.match(line):
            yield _EMPTY_RULE
        elif _AGENT_LINE.match(line):
            yield line
