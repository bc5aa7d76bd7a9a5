"""Test passes and negative sampling on the events of tgbl-wiki and tgbl-uci, each side on one core."""

import os
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tgb.linkproppred.evaluate import Evaluator
from tgm.nn import EdgeBankPredictor

from jobs.benchmarks.interfaces import Idle
from jobs.benchmarks.timing import Row, best_seconds, require_agreement
from jobs.examples.tgm_edgebank import TgmEdgeBank
from study import evaluate
from study.prediction.registry import make_predictor
from study.progress import silent
from study.scoring.evaluation import training_for
from study.scoring.scorer import mean_reciprocal_rank
from study.streams.negatives import Sampler, chunks
from study.streams.reading.events import read_events
from study.streams.splits import split_events

BATCH = 200
SCHEDULE = f"batch:{BATCH}"
NEGATIVES = 1000
PEER = "TGM's EdgeBank with TGB's evaluator"
PUBLISHED_COUNTS_MRR = 0.7408


def rows() -> list[Row]:
    if "STUDY_DATA" not in os.environ:
        raise SystemExit("set STUDY_DATA to the folder that holds wikipedia.csv and ml_uci.csv")
    wiki, uci = (
        read_events(Path(os.environ["STUDY_DATA"], name), bipartite=True)
        for name in ("wikipedia.csv", "ml_uci.csv")
    )
    drawing = [negatives_row(wiki, "wiki"), negatives_row(uci, "uci")]
    return [*pass_rows(wiki), *plugged_in_rows(uci.head(20_000)), overhead_row(uci), *drawing]


def plugged_in_rows(events) -> list[Row]:
    """TGM's EdgeBank as a user's model, which must get exactly the MRR of the built-in one in both modes."""
    rows = []
    for mode, name in (("unlimited", "edgebank"), ("fixed", "edgebank-window")):
        ours, theirs = partial(evaluate, events, name), partial(evaluate, events, TgmEdgeBank(mode))
        work = f"Evaluating {name} on the first {len(events):,} events of uci"
        started = time.perf_counter()
        peer_mrr, peer_seconds = theirs(threads=1).mrr, time.perf_counter() - started
        require_agreement(ours(threads=1).mrr == peer_mrr, work)
        seconds = best_seconds(partial(ours, threads=1))
        rows.append(Row(work, "TGM's EdgeBank as a plug-in", seconds, peer_seconds))
    return rows


def overhead_row(events) -> Row:
    """Both sides start with the candidates drawn. Ours also shuffles and renumbers them."""
    split, evaluator = split_events(events), Evaluator("tgbl-wiki")
    sampler = Sampler(events, split, f"historical:{NEGATIVES}", 0)
    test, predictor = list(sampler.chunks("test", SCHEDULE)), make_predictor(Idle)
    predictor.fit(training_for(events, split, sampler, SCHEDULE, 0, 1, silent))
    lists = [own for chunk in test for own in np.split(chunk.queries.candidates, chunk.queries.offsets[1:-1])]

    def theirs():
        answers = (Idle().score(0, 0.0, listed) for listed in lists)
        asked = ({"y_pred_pos": own[:1], "y_pred_neg": own[1:], "eval_metric": ["mrr"]} for own in answers)
        return np.mean([evaluator.eval(own)["mrr"] for own in asked], dtype=np.float64)

    ours, work = (
        partial(mean_reciprocal_rank, predictor, events, test),
        "A test pass of an idle plug-in on uci",
    )
    require_agreement(abs(ours() - theirs()) < 1e-6, work)
    return Row(work, "a loop around TGB's evaluator", best_seconds(ours), best_seconds(theirs))


def pass_rows(events) -> list[Row]:
    """Both sides start with the earlier events in memory and the candidates drawn, as TGB ships them."""
    split = split_events(events)
    sampler = Sampler(events, split, f"historical:{NEGATIVES}", 0)
    test = list(sampler.chunks("test", SCHEDULE))
    peer_mrr, peer_seconds = min((peer_pass(events, split, test) for _ in range(2)), key=lambda run: run[1])

    def our_pass(name):
        predictor = make_predictor(name)
        predictor.fit(training_for(events, split, sampler, SCHEDULE, 0, 1, silent))
        times = []
        for _ in range(5):
            mean_reciprocal_rank(predictor, events, sampler.chunks("validation", SCHEDULE))
            started = time.perf_counter()
            mrr = mean_reciprocal_rank(predictor, events, test)
            times.append(time.perf_counter() - started)
        return mrr, min(times)

    (bank_mrr, bank_seconds), (counts_mrr, counts_seconds) = our_pass("edgebank-window"), our_pass("counts")
    bank = Row("EdgeBank's test pass on wiki", PEER, bank_seconds, peer_seconds)
    counts = Row("The counts test pass on wiki", PEER, counts_seconds, peer_seconds)
    require_agreement(abs(bank_mrr - peer_mrr) < 1e-6, bank.work)
    # The peer runs another model here, so ours is held to its published score instead.
    require_agreement(abs(counts_mrr - PUBLISHED_COUNTS_MRR) < 0.005, counts.work)
    return [bank, counts]


def peer_pass(events, split, test) -> tuple[float, float]:
    """MRR and seconds of TGB's example loop, around the faster of TGM's two EdgeBank modes."""
    torch.set_num_threads(1)
    stream = [torch.tensor(column).long() for column in (events.src, events.dst)] + [
        torch.tensor(events.elapsed)
    ]
    model = EdgeBankPredictor(*(column[: split.validation] for column in stream), memory_mode="fixed")
    model.update(*(column[split.validation : split.test] for column in stream))
    lists = [
        (torch.tensor(listed).long(), place)
        for chunk in test
        for listed, place in zip(
            np.split(chunk.queries.candidates, chunk.queries.offsets[1:-1]),
            (chunk.positive - chunk.queries.offsets[:-1]).tolist(),
            strict=True,
        )
    ]
    for listed, place in lists:
        listed[[0, place]] = listed[[place, 0]]
    evaluator, sources, reciprocal_ranks = Evaluator("tgbl-wiki"), events.src.tolist(), []
    started = time.perf_counter()
    for start in range(split.test, len(events), BATCH):
        for event in range(start, min(start + BATCH, len(events))):
            listed, _ = lists[event - split.test]
            scores = model(torch.full_like(listed, sources[event]), listed).numpy()
            asked = {"y_pred_pos": scores[:1], "y_pred_neg": scores[1:], "eval_metric": ["mrr"]}
            reciprocal_ranks.append(evaluator.eval(asked)["mrr"])
        model.update(*(column[start : start + BATCH] for column in stream))
    return float(np.mean(reciprocal_ranks, dtype=np.float64)), time.perf_counter() - started


def negatives_row(events, name: str) -> Row:
    """Indexing the training pairs is timed on both sides. On wiki a list is the whole pool; on uci, half."""
    split = split_events(events)

    def ours():
        return chunks(events, split, "test", schedule=SCHEDULE, negatives=f"historical:{NEGATIVES}", seed=0)

    work = f"Drawing historical-random negatives on {name}"
    # The draws are random, so the sides agree when every list has the same length.
    sizes = np.concatenate([np.diff(chunk.queries.offsets) - 1 for chunk in ours()])
    require_agreement(sizes.tolist() == [len(listed) for listed in peer_negatives(events, split)], work)
    our_seconds = best_seconds(lambda: sum(len(chunk.queries) for chunk in ours()))
    peer_seconds = best_seconds(lambda: sum(1 for _ in peer_negatives(events, split)), repeats=2)
    return Row(work, "a NumPy set difference per query, as in TGB", our_seconds, peer_seconds)


def peer_negatives(events, split):
    rng = np.random.default_rng(0)
    triples = list(zip(events.src.tolist(), events.dst.tolist(), events.time.tolist(), strict=True))
    trained, simultaneous = defaultdict(set), defaultdict(list)
    for src, dst, _ in triples[: split.validation]:
        trained[src].add(dst)
    for src, dst, when in triples[split.test :]:
        simultaneous[src, when].append(dst)

    def sample(allowed, count):
        return allowed if len(allowed) <= count else rng.choice(allowed, count, replace=False)

    for src, _, when in triples[split.test :]:
        known, forbidden = np.fromiter(trained[src], np.int32), simultaneous[src, when]
        historical = sample(np.setdiff1d(known, forbidden), NEGATIVES // 2)
        fresh = np.setdiff1d(events.pool, np.concatenate((known, forbidden)))
        yield np.concatenate((historical, sample(fresh, NEGATIVES - len(historical))))
