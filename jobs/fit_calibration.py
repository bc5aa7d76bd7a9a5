"""The tables of docs/fit.md: what `study fit` finds where the truth is known, and on real contacts.

    python jobs/fit_calibration.py --data FOLDER

All of them take about twelve minutes on one core. Every record is seeded. Means are ± one standard error.
"""

import argparse
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from contact_records import RHYTHMS, Truth, simulate_contacts

import study
from study.estimation.discovery import Z_95
from study.influence.effects import pooled_effects, shifted_control
from study.influence.record import Record
from study.influence.selection import Selection, select

Line = dict[str, object]
EDGES = 20
PLANTED_EFFECTS = {
    ("shared_partner", "start"): 1.0,
    ("busy_end", "start"): -0.5,
    ("same_group", "start"): 0.5,
    ("shared_partner", "end"): -0.5,
}
REAL = {
    "Hospital": "Contacts_Hospital.csv",
    "Conference": "ia-contacts_hypertext2009.edges",
    "Calls": "calls.csv",
}


def mean(values: Sequence[float], scale: float = 1, digits: int = 2) -> str:
    error = np.std(values, ddof=1) / math.sqrt(len(values))
    return f"{scale * np.mean(values):.{digits}f} ± {scale * error:.{digits}f}"


def percent(shares: Sequence[float]) -> str:
    return f"{mean(shares, 100, 1)}%"


def record_of(frame: pl.DataFrame | Path) -> Record:
    return Record.of(study.read_intervals(frame).frame)


def links_of(record: Record) -> Selection:
    return select(record, memory=True, prior_scale=2.5)


def covers_zero(table: pl.DataFrame) -> float:
    return ((table["low"] <= 0) & (table["high"] >= 0)).mean()


def on_ticks(frame: pl.DataFrame) -> pl.DataFrame:
    """As a sensor would report it every 20 seconds."""
    return frame.with_columns(
        (pl.col("start") * 3).floor().cast(int), (pl.col("end") * 3).floor().cast(int) + 1
    )


def no_influence(records: int, days: int = 30) -> Iterator[Line]:
    settings = {rhythm: (rhythm, {"days": days}, pl.DataFrame.clone) for rhythm in RHYTHMS} | {
        "school, 4 days, in ticks": ("school", {"days": 4}, on_ticks),
        "shocks, 435 edges of 6 contacts": (
            "shocks",
            {"edges": 435, "days": 2, "starts_a_day": 3},
            pl.DataFrame.clone,
        ),
    }
    for name, (rhythm, size, observe) in settings.items():
        frames = (observe(simulate_contacts(rhythm, seed, Truth(), **size)) for seed in range(records))
        fits = [study.fit_influence(frame, min_changes=10) for frame in frames]
        yield {
            "Rhythm": name,
            "Records with a link": f"{sum(fit.links['selected'].any() for fit in fits)} of {records}",
            "Links covered": percent([covers_zero(fit.links) for fit in fits]),
            "Pooled effects covered": percent([covers_zero(fit.effects.filter("informed")) for fit in fits]),
            "Held-out gain, selected": mean([fit.held_out.gain for fit in fits], digits=4),
            "Gain, all links": mean([fit.held_out.dense_gain for fit in fits], digits=3),
        }


def recovery(found: list[Selection], truths: list[np.ndarray]) -> Line:
    pairs = list(zip(found, truths, strict=True))
    covered = [
        (abs(f.evidence.theta - true) <= Z_95 * f.evidence.error)[true != 0].mean() for f, true in pairs
    ]
    return {
        "Records": len(pairs),
        "Found": percent([f.selected[true != 0].mean() for f, true in pairs]),
        "False discoveries": percent(
            [f.selected[true == 0].sum() / max(f.selected.sum(), 1) for f, true in pairs]
        ),
        "True links covered": percent(covered),
    }


def planted_links(records: int, days: int = 30) -> Iterator[Line]:
    for rhythm in RHYTHMS:
        found, truths = [], []
        for seed in range(records):
            theta = np.zeros((EDGES, EDGES))
            candidates = np.flatnonzero(~np.eye(EDGES, dtype=bool))
            theta.flat[np.random.default_rng(seed).choice(candidates, 10, replace=False)] = math.log(3)
            truth = Truth(links={(j, i): theta[j, i] for j, i in np.argwhere(theta)})
            found.append(links_of(record_of(simulate_contacts(rhythm, seed, truth, days=days))))
            truths.append(theta)
        estimates = [f.evidence.theta[true != 0].mean() for f, true in zip(found, truths, strict=True)]
        yield {"Rhythm": rhythm} | recovery(found, truths) | {"Theta": mean(estimates)}


def detectable_links(records: int, days: int = 5) -> Iterator[Line]:
    """Plant one link at the median size that a record with the same rhythm and no link calls detectable."""
    for rhythm in RHYTHMS:
        sizes, found = [], 0
        for seed in range(records, 2 * records):
            without = links_of(record_of(simulate_contacts(rhythm, seed, Truth(), days=days)))
            sizes.append(float(np.median(without.evidence.detectable())))
            planted = simulate_contacts(rhythm, seed, Truth(links={(0, 1): sizes[-1]}), days=days)
            found += links_of(record_of(planted)).selected[0, 1]
        yield {"Rhythm": rhythm, "Detectable": mean(sizes), "Found": f"{found} of {records}"}


def planted_effects(records: int, days: int = 10) -> Iterator[Line]:
    for rhythm in RHYTHMS:
        tables = []
        for seed in range(records):
            intervals = study.read_intervals(
                simulate_contacts(rhythm, seed, Truth(effects=PLANTED_EFFECTS), days=days)
            )
            tables.append(pooled_effects(Record.of(intervals.frame), intervals.groups, memory=True).table)
        rows, line, covered = pl.concat(tables), {"Rhythm": rhythm, "Records": records}, []
        for (effect, change), size in PLANTED_EFFECTS.items():
            own = rows.filter(effect=effect, change=change)
            line[f"`{effect}`, {change} ({size:g})"] = mean(own["estimate"].to_numpy())
            covered.append(((own["low"] <= size) & (size <= own["high"])).to_numpy())
        control = rows.filter(effect="shared_partner", change="start")["control"].to_numpy()
        yield line | {"Covered": percent(np.mean(covered, axis=0)), "Control of the first": mean(control)}


def causal_graphs(records: int, horizon: int = 10_000) -> Iterator[Line]:
    for nodes, p in ((5, 0.25), (10, 0.1)):
        models = [study.sample_model(nodes, p=p, sigma=1.0, seed=seed) for seed in range(records)]
        found = [links_of(record_of(study.simulate(model, horizon, seed=0).intervals)) for model in models]
        truths = [model.theta for model in models]
        errors = [
            np.sqrt(np.mean((f.evidence.theta - t)[t != 0] ** 2)) for f, t in zip(found, truths, strict=True)
        ]
        steady = sum(f.fit.steady for f in found)
        yield (
            {"Nodes": nodes, "p": p}
            | recovery(found, truths)
            | {"RMS error": mean(errors, digits=3), "Steady": steady}
        )


def real_effects(folder: Path) -> Iterator[Line]:
    for name, file in REAL.items():
        record = record_of(folder / file)
        for part in (record, busiest(record)):
            table = pooled_effects(part, None, memory=True).table
            line: Line = {
                "Data": name,
                "Edges": f"{'all' if part is record else 'busiest'} {len(part.times):,}",
            }
            for effect in ("shared_partner", "busy_end"):
                row = table.filter(effect=effect, change="start").row(0, named=True)
                texts = (
                    f"{row[a]:.2f} ± {row[b]:.2f}"
                    for a, b in (("estimate", "standard_error"), ("control", "control_se"))
                )
                line |= {
                    key: text if row["informed"] else ""
                    for key, text in zip((f"`{effect}`", f"Control of `{effect}`"), texts, strict=True)
                }
            yield line


def busiest(record: Record) -> Record:
    counts = record.counts()
    order = np.argsort(-counts, kind="stable")[:100]
    return record.only(np.sort(order[counts[order] >= 20]))


def real_links(folder: Path, records: int) -> Iterator[Line]:
    for name, file in REAL.items():
        for memory in (True, False) if name == "Hospital" else (True,):
            fit, record = study.fit_influence(folder / file, memory=memory), busiest(record_of(folder / file))
            controls = [
                select(shifted_control(record, seed), memory, 2.5).selected.sum() for seed in range(records)
            ]
            yield {
                "Data": name if memory else f"{name}, `--no-memory`",
                "Links selected": f"{fit.links['selected'].sum()} of {len(fit.links):,}",
                f"In {records} controls": mean(controls, digits=1),
                "Median detectable": f"{fit.links['detectable'].median():.1f}",
                "Held-out changes": f"{fit.held_out.changes:,}",
                "Independent": f"{fit.held_out.independent_log_likelihood:.2f}",
                "Gain, selected": f"{fit.held_out.gain:.4f} ± {fit.held_out.gain_se:.4f}",
                "Gain, all links": f"{fit.held_out.dense_gain:.3f} ± {fit.held_out.dense_gain_se:.3f}",
            }


def show(title: str, lines: Iterator[Line]) -> None:
    print(f"\n{title}\n")
    for number, line in enumerate(lines):
        if number == 0:
            print(f"| {' | '.join(line)} |\n|{'---|' * len(line)}")
        print(f"| {' | '.join(map(str, line.values()))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--records", type=int, default=40, help="for each line; fewer in the slower tables")
    parser.add_argument("--data", type=Path, help=f"the folder of {', '.join(REAL.values())}")
    parser.add_argument(
        "--only", nargs="+", metavar="TABLE", help="null links detectable effects causal real"
    )
    options = parser.parse_args()
    half, quarter = (max(options.records // parts, 2) for parts in (2, 4))
    tables = [
        ("null", "No influence", no_influence(options.records)),
        ("links", "Ten planted links of log 3", planted_links(half)),
        ("detectable", "One link of the detectable size", detectable_links(options.records)),
        ("effects", "Planted pooled effects", planted_effects(half)),
        ("causal", "Causal graphs", causal_graphs(quarter)),
    ]
    if options.data:
        tables.append(("real", "Real data: effects on starts", real_effects(options.data)))
        tables.append(("real", "Real data: links", real_links(options.data, quarter)))
    for name, title, lines in tables:
        if not options.only or name in options.only:
            show(title, lines)


if __name__ == "__main__":
    main()
