"""The names that people give to columns."""

import re


def _spellings(words: str) -> frozenset[str]:
    endings = ("", "s", "id", "ids", "node", "nodeid", "name", "user", "userid", "address", "account", "idx")
    return frozenset(word + ending for word in words.split() for ending in endings)


_NUMBERED = "node user id person vertex participant n v"
SOURCES = _spellings("src source from sender caller origin head u user customer") | {
    word + mark for word in _NUMBERED.split() for mark in ("1", "a", "1id")
}
ITEMS = _spellings("item product movie page track song artist subreddit business book")
DESTINATIONS = (
    _spellings("dst dest destination target tgt to receiver recipient callee tail v j")
    | {word + mark for word in _NUMBERED.split() for mark in ("2", "b", "2id")}
    | ITEMS
)
USERS = _spellings("user customer")
TIMES = frozenset(
    word + unit
    for word in ("t", "ts", "time", "timestamp", "date", "datetime", "unixtime", "unixts", "epoch", "when")
    for unit in ("", "s", "sec", "seconds", "ms", "us", "ns", "utc")
) | {"createdat", "createdutc", "sentat", "unixtimestamp", "eventtime", "day"}
STARTS = frozenset(
    form.format(word)
    for word in ("start", "begin", "onset", "started")
    for form in ("{}", "{}time", "{}ts", "{}date", "{}at", "{}timestamp", "t{}", "time{}")
)
ENDS = frozenset(
    form.format(word)
    for word in ("end", "stop", "finish", "terminus", "ended")
    for form in ("{}", "{}time", "{}ts", "{}date", "{}at", "{}timestamp", "t{}", "time{}")
)
DURATIONS = frozenset(
    word + unit for word in ("duration", "dur", "length") for unit in ("", "s", "sec", "secs", "seconds")
)
AMOUNTS = frozenset({"weight", "w", "rating", "label", "count", "value", "amount", "score", "sign", "type"})
KNOWN = SOURCES | DESTINATIONS | TIMES | STARTS | ENDS | DURATIONS | {"i"}


def plain(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())
