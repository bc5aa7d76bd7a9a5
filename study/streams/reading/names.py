"""The names that people give to columns."""

import re


def _spellings(words: str) -> frozenset[str]:
    endings = ("", "s", "id", "ids", "node", "nodeid", "name", "user", "userid", "address", "account", "idx")
    return frozenset(word + ending for word in words.split() for ending in endings)


def _numbered(*marks: str) -> set[str]:
    return {word + mark for word in [*_NODES.split(), "id", "n", "v"] for mark in marks}


def _moments(*words: str) -> frozenset[str]:
    forms = ("{}", "{}time", "{}ts", "{}date", "{}at", "{}timestamp", "t{}", "time{}")
    return frozenset(form.format(word) for word in words for form in forms)


_NODES = "node user person vertex participant actor author individual member player team"
NODES = _spellings(_NODES)
USERS = _spellings("user customer reviewer")
ITEMS = _spellings("item product movie page track song artist subreddit business book asin")
SOURCES = (
    _spellings("src source from sender caller origin actor follower citing u")
    | USERS
    | _numbered("1", "a", "1id")
)
DESTINATIONS = (
    _spellings("dst dest destination target tgt to receiver recipient callee followee followed cited v j")
    | ITEMS
    | _numbered("2", "b", "2id")
)
# Letters that are ids only beside their partner: `i` follows `u` in DyGLib and precedes `j` in SocioPatterns.
LETTER_PAIRS = (("u", "i"), ("i", "j"), ("v", "w"))
# Words that mark the two sides in names that are otherwise alike, as in `from_vertex` and `to_vertex`.
SIDE_WORDS = (
    ("source", "target"),
    ("source", "destination"),
    ("src", "dst"),
    ("src", "dest"),
    ("from", "to"),
)
HEADS, TAILS = _spellings("head"), _spellings("tail")
ARROW_ENDS = HEADS | TAILS

TIMES = frozenset(
    word + unit
    for word in ("t", "ts", "time", "timestamp", "date", "datetime", "unixtime", "unixts", "epoch", "when")
    for unit in ("", "s", "sec", "seconds", "ms", "us", "ns", "utc")
) | {"createdat", "createdutc", "sentat", "unixtimestamp", "eventtime", "day", "timeset"}
PERIODS = frozenset({"year", "month", "week", "day", "hour", "step", "timestep", "snapshot"})
STARTS = _moments("start", "begin", "onset", "started")
ENDS = _moments("end", "stop", "finish", "terminus", "ended")
DURATIONS = frozenset(
    word + unit for word in ("duration", "dur", "length") for unit in ("", "s", "sec", "secs", "seconds")
)
AMOUNTS = frozenset(
    {"weight", "w", "rating", "label", "count", "value", "amount", "score", "sign", "type", "price", "cost"}
    | {"frequency", "freq", "strength", "distance", "similarity", "correlation", "probability", "quantity"}
)
KNOWN = SOURCES | DESTINATIONS | ARROW_ENDS | TIMES | STARTS | ENDS | DURATIONS | {"i"}
NOT_TIMES = SOURCES | DESTINATIONS | ARROW_ENDS | AMOUNTS | DURATIONS
_UNITS = PERIODS | {"second", "sec", "minute", "tick", "round", "turn", "period", "wave", "iteration"}
_TIME_WORDS = TIMES | STARTS | _UNITS | {unit + "s" for unit in _UNITS}
_TIME_LIKE = re.compile(
    r"(time|date|frame).*|(?!life|run|air|over|down|up|candi|vali|man).*(time|date|stamp)"
    r"|ms|millis|elapsed|clock|created|order|seq|sequence|zeit.*|datum|jahr|temps|tiempo|fecha|tempo|tijd"
)
_AMOUNT_WORDS = (
    (AMOUNTS - {"value", "label"}) | DURATIONS | {"times", "n", "total", "sum", "mean", "avg", "per", "spent"}
)


def plain(name: str) -> str:
    """A name without its case, spaces and punctuation, or the type that RecBole adds to it."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.casefold())


def is_serial_number(name: str) -> bool:
    """Whether the name is like `Id` or `edge_no`, and unlike `time_idx`."""
    numbers = re.search(r"(id|idx|index|number|(^|[\W_])no)\W*$", name.casefold())
    return bool(numbers) and not suggests_time(name)


def is_placeholder(name: str) -> bool:
    """Whether there is no name, or one that only counts the columns, as R's `V3` and Spark's `_c2` do."""
    return bool(re.fullmatch(r"((col|column|field|var|unnamed|[cfvx])?\d+)?", plain(name)))


def suggests_time(name: str) -> bool:
    """Whether the name has a word for a time, as `days_in` has, and none for an amount, as `n_days` has."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    timed = any(word in _TIME_WORDS or _TIME_LIKE.fullmatch(word) for word in words)
    # `num_days` counts days, and `day_num` is one.
    return timed and words[0] != "num" and _AMOUNT_WORDS.isdisjoint(words)
