from study.sweep import work
from study.sweep.analyses import read_streams, stream_runs
from study.sweep.design import load_design
from study.sweep.plan import Plan
from study.sweep.store import locked, stored_keys


def store_rows(design, folder):
    """Run a design's stages in this process, with no Ray."""
    design = load_design(design)
    streams = read_streams(design)
    with locked(folder) as store:
        plan = Plan(design, stream_runs(design, streams), lambda table: stored_keys(folder, table))
        store.begin(design, {}, plan.planned)
        while plan.units_left:
            batch = plan.take(1)
            if batch.table == "estimation":
                fittings = work.reduce_batch(batch)
                store.add(work.assess_batch(batch, fittings, work.fit_batch(fittings)))
            elif batch.table == "prediction":
                store.add(work.predict_batch(batch))
            else:
                store.add(work.evaluate_run(batch, streams[batch.data]))
        store.merge()
    return folder
