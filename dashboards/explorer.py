"""The explorer. `study explore DIR...` serves it; `marimo edit explorer.py -- DIR...` opens its cells."""

import marimo

app = marimo.App(width="medium", app_title="temporal-tradeoff explorer")

with app.setup:
    import sys
    from pathlib import Path

    import marimo as mo

    from study.errors import StudyError
    from study.explorer import widgets
    from study.explorer.chart import LOGARITHMIC, Axis, Chart, choices
    from study.explorer.comparing import compare, measures
    from study.explorer.downloads import plot_files, row_files
    from study.explorer.replays import replay_row
    from study.explorer.studies import (
        KINDS,
        STUDY,
        filter_options,
        filtered,
        listed_columns,
        read_studies,
        stacked_rows,
        stored_row,
    )
    from study.explorer.widgets import across, downloads, heading, menu, note
    from study.report.contents import find, list_plots, make_tables
    from study.report.findings.caveats import caveats
    from study.report.text import counted, plain, symbol


@app.cell
def _():
    readable, _problems = read_studies([Path(folder) for folder in sys.argv[1:]])
    mo.vstack([mo.md("# Explorer"), *(mo.callout(heading(problem), "warn") for problem in _problems)])
    return (readable,)


@app.cell
def _(readable):
    mo.stop(not readable, note("There is no study to show."))
    stored = readable
    chosen = mo.ui.multiselect(list(stored), label="studies", full_width=True)
    filters = mo.ui.dictionary(
        {
            key: mo.ui.multiselect(values, label=widgets.label(symbol(key)), full_width=True)
            for key, values in filter_options(stored).items()
        }
    )
    _hint = note("An empty filter keeps every row, and a filter leaves alone the rows that have no such key.")
    mo.sidebar([mo.md("### Filter"), mo.vstack([chosen, *filters.values(), _hint])], width="240px")
    return chosen, filters, stored


@app.cell
def _(chosen, filters, stored):
    narrowed = {name: filtered(results, filters.value) for name, results in stored.items()}
    studies = {name: narrowed[name] for name in chosen.value or stored}
    return narrowed, studies


@app.cell
def _(stored, studies):
    _parts = []
    for _name, _results in studies.items():
        _main = [finding for finding in find(_results) if finding.main]
        _parts += [heading(_name), widgets.findings([*caveats(stored[_name]), *_main])]
    mo.vstack(_parts)
    return


@app.cell
def _(stored):
    _kinds = {name: kind for name, kind in KINDS.items() if len(stacked_rows(stored, kind))}
    mo.stop(not _kinds, note("There is nothing to chart, since no row is stored yet."))
    kind = menu("rows", _kinds)
    return (kind,)


@app.cell
def _(kind, stored):
    # The choices come from all stored rows, so that filtering does not reset them.
    _choices = choices(stored, kind.value, stacked_rows(stored, kind.value))
    x, y, colour = (menu(name, *offer) for name, offer in zip(("x", "y", "colour"), _choices, strict=True))
    return colour, x, y


@app.cell
def _(x):
    log_x = mo.ui.checkbox(x.value in LOGARITHMIC, label="log x")
    return (log_x,)


@app.cell
def _(y):
    log_y = mo.ui.checkbox(y.value in LOGARITHMIC, label="log y")
    return (log_y,)


@app.cell
def _(colour, kind, log_x, log_y, x, y):
    mo.vstack([mo.md("## Chart"), across(kind, x, y, colour, log_x, log_y)])
    return


@app.cell
def _(kind, studies):
    rows = stacked_rows(studies, kind.value)
    return (rows,)


@app.cell
def _(colour, kind, log_x, log_y, rows, studies, x, y):
    try:
        _axes = Axis(x.value, log_x.value), Axis(y.value, log_y.value)
        chart = Chart(studies, kind.value, rows, *_axes, colour.value)
    except StudyError as _reason:
        chart = canvas = None
        _parts = [note(str(_reason))]
    else:
        canvas = widgets.chart_canvas(chart)
        _hint = note(f"{chart.plot.caption} Click a point, or drag a box, to pick rows.")
        _parts = [canvas, _hint, downloads("the chart", chart.plot.name, plot_files(chart.plot))]
    mo.vstack(_parts)
    return canvas, chart


@app.cell
def _(canvas, chart, kind, rows, studies, x, y):
    mo.stop(rows.is_empty(), mo.vstack([mo.md("## Rows"), note("There is no row to list or replay.")]))
    _picking = canvas is not None and bool(canvas.value)
    _listed = widgets.picked_rows(chart, canvas) if _picking else rows
    _shown = listed_columns(studies, kind.value, rows, y.value, x.value)
    ticked = widgets.row_list(_listed, _shown, tickable=kind.value.generated, ticked=_picking)
    _files = [downloads(f"all {counted(len(rows), 'row')}", "rows", row_files(rows))]
    if _picking:
        _files.append(downloads(f"the {counted(len(_listed), 'picked row')}", "picked", row_files(_listed)))
    mo.vstack([mo.md("## Rows"), ticked, *_files])
    return (ticked,)


@app.cell
def _(kind, studies, ticked):
    def _stop_if(condition, reason):
        mo.stop(condition, mo.vstack([mo.md("## Replay"), note(reason)]))

    _stop_if(not kind.value.generated, "A real stream was not generated, so there is nothing to replay.")
    _stop_if(not len(ticked.value), "Click a point, or tick a row, to generate its history again.")
    _row = ticked.value.row(0, named=True)
    try:
        replay = replay_row(studies[_row[STUDY]], stored_row(studies, kind.value, _row))
    except Exception as _error:  # A user's own mechanism may raise anything.
        _stop_if(True, f"This row cannot be replayed: {_error}")
    length = mo.ui.slider(
        steps=replay.lengths, value=replay.lengths[1], label=replay.unit, debounce=True, show_value=True
    )
    mo.vstack([mo.md("## Replay"), heading(_row[STUDY]), length])
    return length, replay


@app.cell
def _(length, replay):
    widgets.picture(replay.plot(length.value))
    return


@app.cell
def _(stored):
    _title, _measures = mo.md("## Compare two studies"), {str(each): each for each in measures(stored)}
    mo.stop(len(stored) < 2, mo.vstack([_title, note("Start the explorer with a second folder to compare.")]))
    mo.stop(not _measures, mo.vstack([_title, note("No study has a measure yet.")]))
    # The measures come from all studies, so that changing A or B does not reset the choice.
    first, second = (menu(letter, list(stored), name) for letter, name in zip("AB", stored, strict=False))
    measure = menu("measure", _measures)
    mo.vstack([_title, across(first, second, measure)])
    return first, measure, second


@app.cell
def _(first, measure, narrowed, second):
    try:
        _table = compare(narrowed[first.value], narrowed[second.value], measure.value)
    except StudyError as _reason:
        mo.stop(True, note(str(_reason)))
    mo.vstack([heading(_table.title), widgets.report_table(_table)])
    return


@app.function
def part_menu(noun, parts_of, stored):
    """A menu of the figures or tables that any study's report has."""
    names = {plain(part.title): part.name for results in stored.values() for part in parts_of(results)}
    mo.stop(not names, note(f"No study has enough rows for a {noun}."))
    return menu(noun, names)


@app.function
def in_each_study(noun, parts_of, studies, name, show):
    """The figure or table of that name, for each study's filtered rows."""
    shown, lacking = [], []
    for study, results in studies.items():
        if parts := [part for part in parts_of(results) if part.name == name]:
            shown += [heading(study), show(parts[0])]
        else:
            lacking.append(study)
    if lacking:
        shown.append(note(f"The filtered rows of {', '.join(lacking)} do not support this {noun}."))
    return mo.vstack(shown)


@app.cell
def _(stored):
    table = part_menu("table", make_tables, stored)
    mo.vstack([mo.md("## The report's tables, for the filtered rows"), table])
    return (table,)


@app.cell
def _(studies, table):
    in_each_study("table", make_tables, studies, table.value, widgets.report_table)
    return


@app.cell
def _(stored):
    figure = part_menu("figure", list_plots, stored)
    mo.vstack([mo.md("## The report's figures, for the filtered rows"), figure])
    return (figure,)


@app.cell
def _(figure, studies):
    in_each_study("figure", list_plots, studies, figure.value, widgets.picture)
    return


if __name__ == "__main__":
    app.run()
