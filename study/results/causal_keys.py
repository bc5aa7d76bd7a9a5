"""The causal grid's keys, for the parts of the report that do not yet read a study's layout."""

from study.results.migration import _FORMAT_1

GRID = {key: _FORMAT_1.schema("estimation")[key] for key in _FORMAT_1.grid}
HISTORY = {key: _FORMAT_1.schema("estimation")[key] for key in _FORMAT_1.history_keys}
TABLES = {table: _FORMAT_1.schema(table) for table in _FORMAT_1.tables}
KEYS = {table: _FORMAT_1.keys(table) for table in _FORMAT_1.tables}
