"""A TGM model behind the protocol. It needs `tgm-lib`, from the `peers` extra.

study evaluate DATA --predictor jobs.examples.tgm_edgebank:TgmEdgeBank
"""

import torch
from tgm.nn import EdgeBankPredictor


class TgmEdgeBank:
    """TGM's EdgeBank. `memory_mode` is "unlimited", or "fixed" for the window."""

    def __init__(self, memory_mode="fixed"):
        self.memory_mode = memory_mode

    def fit(self, train):
        events = map(torch.from_numpy, (train.src, train.dst, train.time))
        self.model = EdgeBankPredictor(*events, memory_mode=self.memory_mode)

    def score(self, src, time, candidates):
        destinations = torch.from_numpy(candidates)
        return self.model(torch.full_like(destinations, src), destinations).numpy()

    def update(self, src, dst, time):
        self.model.update(*map(torch.from_numpy, (src, dst, time)))
