"""A diagnosis in words, tables and figures: its own page, and the section of a study's report.

The page rests on the frames `scores`, `signals`, `differences`, `slices`, `calibration` and `over_time`.
"""
