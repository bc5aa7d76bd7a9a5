"""The two tables of docs/estimation.md: error over bound with theta fixed, and the sparse estimator.

python jobs/estimation_tables.py
"""

import numpy as np

import study
from study.estimation.discovery import Z_95, discovery_scores, select_links


def with_error(values, digits, scale=1):
    values = scale * np.array(values)
    return f"{values.mean():.{digits}f} ± {values.std(ddof=1) / np.sqrt(len(values)):.{digits}f}"


def coverage(fit, model):
    return np.mean((np.abs(fit.theta - model.theta) <= Z_95 * fit.standard_error)[fit.estimated])


def bounds():
    print(
        "| Method | Bound | Error / bound | 95% intervals cover | Fits that failed |\n|---|---|---|---|---|"
    )
    model = study.sample_model(sigma=1, seed=0)
    for method in ("mle", "mle:known", "firth", "ridge", "intervals"):
        rows = []
        for history in (study.simulate(model, seed=seed) for seed in range(1000)):
            fit = study.estimate(history, method)
            error, bound = ((fit.theta - model.theta) ** 2).sum(), study.cramer_rao(model, history, method)
            rows.append((error, bound, coverage(fit, model), set(fit.status) != {"ok"}))
        error, bound, covered, failed = np.transpose(rows)
        ratio, covers = with_error(error / bound.mean(), 3), with_error(covered, 1, 100)
        print(f"| `{method}` | {bound.mean():.3f} | {ratio} | {covers}% | {failed.sum():.0f} |", flush=True)


def discovery():
    print("| Nodes | `sigma` | Models | AUROC | Recall | False discoveries | Intervals cover |")
    print("|---|---|---|---|---|---|---|")
    for nodes, sigma, models in ((10, 2, 40), (30, 2, 20), (30, 5, 10), (50, 2, 4)):
        rows = []
        for seed in range(models):
            model = study.sample_model(nodes, sigma=sigma, parents=3, seed=seed)
            fit = study.estimate(study.simulate(model, 4000, 100 + seed), "sparse")
            z = np.divide(fit.theta, fit.standard_error, out=np.zeros_like(fit.theta), where=fit.estimated)
            scores = discovery_scores(fit.strength, select_links(z), model)
            rows.append([scores["auroc"], scores["recall"], scores["false_discovery"], coverage(fit, model)])
        auroc, recall, false, covered = np.transpose(rows)
        cells = (
            with_error(auroc, 3),
            with_error(recall, 2),
            with_error(false, 2, 100),
            with_error(covered, 1, 100),
        )
        print(f"| {nodes} | {sigma} | {models} | {' | '.join(cells[:3])}% | {cells[3]}% |", flush=True)


if __name__ == "__main__":
    bounds()
    print()
    discovery()
