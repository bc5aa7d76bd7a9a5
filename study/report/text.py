"""Numbers and settings in words."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from study.terminal import printable

SIGMA, THETA, ALPHA, MINUS, TIMES, DASH = "\u03c3", "\u03b8", "\u03b1", "\u2212", "\u00d7", "\u2013"
GREEK = {"alpha": ALPHA, "sigma": SIGMA, "theta": THETA}


def number(value: float | None, digits: int = 3) -> str:
    """`digits` significant digits, and no exponent in the range where a reader expects none."""
    if value is None or math.isnan(value):
        return DASH
    if math.isinf(value):
        return "∞"
    if value == 0:
        return "0"
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    text = f"{value:,.{max(digits - 1 - exponent, 0)}f}" if -5 <= exponent < 7 else f"{value:.{digits - 1}e}"
    return text.replace("-", MINUS)


def with_error(mean: float | None, error: float | None, scale: float = 1.0) -> str:
    """A mean ± its error, both rounded where the error's second digit is."""
    # Rounding alone gives a constant a tiny error.
    if mean is None or not error or not math.isfinite(mean + error) or error < 1e-12 * abs(mean):
        return number(mean and mean * scale)
    mean, error = mean * scale, error * scale
    decimals = max(1 - math.floor(math.log10(error)), 0)
    if decimals > 7:
        return f"{number(mean)} ± {number(error, 2)}"
    return f"{mean:z,.{decimals}f} ± {error:,.{decimals}f}".replace("-", MINUS)


def plain(value: Any) -> str:
    """A key's value as the design gave it."""
    if value is None:
        return DASH
    if isinstance(value, bool):
        return str(value).lower()
    return printable(value) if isinstance(value, str) else f"{value:,.10g}".replace("-", MINUS)


def symbol(key: str) -> str:
    """A key that is named after a Greek letter is shown as that letter."""
    return GREEK.get(key, key)


def setting(row: dict[str, Any], keys: Iterable[str]) -> str:
    return ", ".join(f"{symbol(key)} = {plain(row[key])}" for key in keys if row[key] is not None)


def at_setting(row: dict[str, Any], keys: Iterable[str]) -> str:
    """A sentence's last words, or nothing if there are no keys."""
    return f" at {words}" if (words := setting(row, keys)) else ""


def bracketed(words: str) -> str:
    return f" ({words})" if words else ""


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def pooled(varied: Iterable[str], *shown: str) -> str:
    """A caption's last sentence, if the design varied keys that are not shown."""
    hidden = [symbol(key) for key in varied if key not in shown]
    return f" Pooled over {listed(hidden)}." if hidden else ""


def span(values: Iterable[float], digits: int = 2) -> str:
    """The lowest to the highest, or one number if they read the same."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(number(end, digits) for end in (ordered[0], ordered[-1])))


def within(span: float) -> str:
    return f"within {span:,.0f}" if span >= 100 else f"within {span:.3g}"
