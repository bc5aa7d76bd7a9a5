"""The explorer. `study explore DIR...` serves it; `marimo edit explorer.py -- DIR...` opens its cells."""

import marimo

app = marimo.App(width="medium", app_title="temporal-tradeoff explorer")

with app.setup:
    import sys
    from base64 import b64encode
    from html import escape
    from pathlib import Path

    import marimo as mo

    import study
    from study.mechanisms.causal.realisation import describe_history
    from study.report import exploring
    from study.report.causal.figures.example import history_plot
    from study.report.contents import find, make_plots, make_tables
    from study.report.findings.caveats import caveats
    from study.report.style import SCREEN_DPI, render, styled
    from study.report.text import plain, symbol


@app.function
def note(text):
    """Text that stays text: Markdown would interpret the names in it."""
    return mo.Html(f"<p style='opacity: 0.7; font-size: 0.9rem; margin: 0'>{escape(text)}</p>")


@app.function
def heading(text):
    return mo.Html(f"<p style='font-weight: 600; margin: 0.5rem 0 0'>{escape(text)}</p>")


@app.function
def picture(plot):
    with styled():
        figure = plot.draw()
        # Given bytes, marimo serves a file that may be gone by the time the browser asks for it.
        source = f"data:image/png;base64,{b64encode(render(figure, 'png')).decode()}"
    image = mo.image(source, alt=plot.title, width=int(figure.get_figwidth() * SCREEN_DPI))
    return mo.vstack([image.style(background="white", width="fit-content"), note(plot.caption)])


@app.function
def data_table(rows, **options):
    formats = {column.name: "{:.4g}".format for column in rows if column.dtype.is_float()}
    return mo.ui.table(
        rows,
        format_mapping=formats,
        show_column_summaries=False,
        show_data_types=False,
        page_size=8,
        **options,
    )


@app.cell
def _():
    stored = exploring.read_studies([Path(folder) for folder in sys.argv[1:]])
    chosen = mo.ui.multiselect(list(stored), value=list(stored), label="studies", full_width=True)
    filters = mo.ui.dictionary(
        {
            key: mo.ui.multiselect(
                {plain(value): value for value in values}, label=symbol(key), full_width=True
            )
            for key, values in exploring.filter_options(stored).items()
        }
    )
    _hint = note("An empty filter keeps every row." if len(filters) else "No grid key or method varies.")
    mo.sidebar([mo.md("### Filter"), mo.vstack([chosen, *filters.values(), _hint])], width="240px")
    return chosen, filters, stored


@app.cell
def _(chosen, filters, stored):
    _kept = {key: values for key, values in filters.value.items() if values}
    studies = {name: stored[name].where(_kept) for name in chosen.value or stored}
    return (studies,)


@app.cell
def _(stored, studies):
    _parts = [mo.md("# Explorer")]
    for _name, _results in studies.items():
        _findings = [*caveats(stored[_name]), *(finding for finding in find(_results) if finding.main)]
        _items = "".join(
            f"<details><summary>{escape(finding.claim)}</summary>{note(finding.evidence).text}</details>"
            for finding in _findings
        )
        _parts += [
            heading(_name),
            mo.Html(f"<div>{_items}</div>") if _findings else note("No finding for these rows."),
        ]
    mo.vstack(_parts)
    return


@app.cell
def _(stored):
    _tables = [name for name in ("estimation", "prediction") if len(exploring.stacked_rows(stored, name))]
    mo.stop(not _tables)
    table = mo.ui.dropdown(_tables, value=_tables[0], label="table", allow_select_none=False)
    return (table,)


@app.cell
def _(stored, table):
    # The choices come from all stored rows, so that filtering does not reset them.
    _rows = exploring.stacked_rows(stored, table.value)
    _numbers = [column.name for column in _rows if column.dtype.is_numeric() and column.count()]
    _estimation = table.value == "estimation"
    _method = "estimator" if _estimation else "predictor"
    _colours = [
        "study",
        _method,
        *(key for key in next(iter(stored.values())).grid if _rows[key].n_unique() > 1),
    ]
    _colour = next((key for key in ("study", "sigma", _method) if _rows[key].n_unique() > 1), _method)
    _x, _y = ("cr_bound", "squared_error") if _estimation else ("entropy", "mrr")
    x = mo.ui.dropdown(_numbers, value=_x, label="x", allow_select_none=False)
    y = mo.ui.dropdown(_numbers, value=_y, label="y", allow_select_none=False)
    colour = mo.ui.dropdown(_colours, value=_colour, label="colour", allow_select_none=False)
    log_x, log_y = mo.ui.checkbox(_estimation, label="log x"), mo.ui.checkbox(_estimation, label="log y")
    mo.vstack([mo.md("## Chart"), mo.hstack([table, x, y, colour, log_x, log_y], justify="start", wrap=True)])
    return colour, log_x, log_y, x, y


@app.cell
def _(colour, log_x, log_y, studies, table, x, y):
    rows = exploring.stacked_rows(studies, table.value)
    mo.stop(
        rows.is_empty() or not {x.value, y.value} <= set(rows.columns), note("No row passes these filters.")
    )
    with styled():
        chart = exploring.Chart(
            next(iter(studies.values())), rows, x.value, y.value, colour.value, log_x.value, log_y.value
        )
        chart.axes.figure.set_dpi(SCREEN_DPI)
        canvas = mo.ui.matplotlib(chart.axes, debounce=True)
    mo.vstack([canvas, note(f"{chart.caption} Drag a box to list the rows inside it.")])
    return canvas, chart, rows


@app.cell
def _(canvas, chart, rows, studies, x, y):
    listed = chart.rows_within(canvas.value.get_mask) if canvas.value else rows
    mo.stop(listed.is_empty(), note("No row is inside the box."))
    _keys = [
        key
        for key in ("study", "estimator", "predictor", *next(iter(studies.values())).history_keys)
        if key in rows.columns
    ]
    _shown = dict.fromkeys([x.value, y.value, *(key for key in _keys if rows[key].n_unique() > 1)])
    picked = data_table(
        listed.select(*_shown).with_row_index("row"),
        selection="single",
        initial_selection=[0],
    )
    mo.vstack(
        [mo.md("## Replay"), note(f"Pick one of {len(listed):,} rows to generate its graph again."), picked]
    )
    return listed, picked


@app.cell
def _(listed, picked):
    mo.stop(not len(picked.value))
    row = listed.row(picked.value["row"][0], named=True)
    length = mo.ui.slider(
        steps=[10, 30, 100, 300], value=30, label="triggers per edge", debounce=True, show_value=True
    )
    return length, row


@app.cell
def _(row, stored):
    history = study.replay(stored[row["study"]].folder, row)
    return (history,)


@app.cell
def _(history, length, row):
    _parts = describe_history(history, length.value / row["rate"])
    mo.vstack([length, picture(history_plot(row, _parts["timeline"], _parts["mechanism"]))])
    return


@app.cell
def _(stored):
    mo.stop(len(stored) < 2)
    first, second = (
        mo.ui.dropdown(list(stored), value=name, label=label, allow_select_none=False)
        for name, label in zip(stored, "AB", strict=False)
    )
    return first, second


@app.cell
def _(first, second, stored):
    _measures = exploring.comparable(stored[first.value], stored[second.value])
    _usual = [label for label in _measures if label.endswith((" squared_error_median", " mrr_mean"))]
    measure = mo.ui.dropdown(_measures, value=next(iter(_usual), None), label="measure")
    mo.vstack(
        [mo.md("## Compare two studies"), mo.hstack([first, second, measure], justify="start", wrap=True)]
    )
    return (measure,)


@app.cell
def _(first, measure, second, studies):
    mo.stop(not {first.value, second.value} <= set(studies), note("Select both studies in the filter."))
    _pair = studies[first.value], studies[second.value]
    mo.stop(
        measure.value not in exploring.comparable(*_pair).values(),
        note("They have no such measure in common."),
    )
    _both = exploring.compare(*_pair, *measure.value)
    mo.stop(_both.is_empty(), note("They have no setting in common. The figures below show each on its own."))
    mo.vstack(
        [
            note(f"Settings in common: {len(_both):,}. The difference is B minus A."),
            data_table(_both, selection=None),
        ]
    )
    return


@app.cell
def _(stored):
    _figures = {
        plot.title: plot.name
        for results in stored.values()
        for plots in make_plots(results).values()
        for plot in plots
    }
    _tables = list(dict.fromkeys(made.title for results in stored.values() for made in make_tables(results)))
    mo.stop(not _figures and not _tables)
    figure = mo.ui.dropdown(_figures, value=next(iter(_figures), None), label="figure")
    summary = mo.ui.dropdown(_tables, label="summary")
    mo.vstack(
        [
            mo.md("## The report, for the filtered rows"),
            mo.hstack([figure, summary], justify="start", wrap=True),
        ]
    )
    return figure, summary


@app.cell
def _(figure, studies):
    mo.stop(figure.value is None)
    _plots = {
        name: next(
            (plot for plots in make_plots(results).values() for plot in plots if plot.name == figure.value),
            None,
        )
        for name, results in studies.items()
    }
    mo.vstack(
        [
            mo.vstack(
                [heading(name), picture(plot) if plot else note("These rows do not support that figure.")]
            )
            for name, plot in _plots.items()
        ]
    )
    return


@app.cell
def _(studies, summary):
    mo.stop(summary.value is None)
    mo.vstack(
        [
            mo.vstack([heading(name), note(made.note), data_table(made.numbers, selection=None)])
            for name, results in studies.items()
            for made in make_tables(results)
            if made.title == summary.value
        ]
    )
    return


if __name__ == "__main__":
    app.run()
