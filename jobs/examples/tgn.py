"""A small TGN (Rossi et al. 2020) from PyTorch Geometric's parts. It needs the `neural` extra.

study evaluate DATA --predictor jobs.examples.tgn:Tgn --negatives uniform:100
"""

import copy

import numpy as np
import torch
from torch_geometric.nn import TGNMemory, TransformerConv
from torch_geometric.nn.models.tgn import IdentityMessage, LastAggregator, LastNeighborLoader

TICKS_PER_GAP = 10  # TGNMemory takes whole times.
NEIGHBOURS, NEGATIVES, TIME_WIDTH = 10, 20, 16


class Network(torch.nn.Module):
    """The weights, with all that is remembered of the stream."""

    def __init__(self, nodes, width, device):
        super().__init__()
        message = IdentityMessage(1, width, TIME_WIDTH)
        self.memory = TGNMemory(nodes, 1, width, TIME_WIDTH, message, LastAggregator())
        # Learned node features. Without any, two nodes with like histories cannot be told apart.
        self.features = torch.nn.Embedding(nodes, width)
        self.attention = TransformerConv(width, width // 2, heads=2, edge_dim=TIME_WIDTH)
        self.link = torch.nn.Sequential(
            torch.nn.Linear(3 * width, width), torch.nn.ReLU(), torch.nn.Linear(width, 1)
        )
        # Fixed frequencies over six decades, as in GraphMixer. Random ones make noise of any long gap.
        clock = self.memory.time_enc.lin.requires_grad_(False)
        clock.weight.copy_(torch.logspace(-1, -7, TIME_WIDTH)[:, None])
        clock.bias.zero_()
        self.neighbours = LastNeighborLoader(nodes, NEIGHBOURS, device)
        self.times = torch.zeros(1, dtype=torch.long, device=device)
        self.to(device)

    def forward(self, src, candidates, now):
        """Scores of the candidates' shape, which is (sources, candidates of each)."""
        nodes, edges, events = self.neighbours(torch.cat([src, candidates.ravel()]).unique())
        ages = self.memory.time_enc((now - self.times[events]).float())
        embedded = self.attention(self.memory(nodes)[0] + self.features(nodes), edges, ages)
        ends = embedded[torch.searchsorted(nodes, candidates)]
        starts = embedded[torch.searchsorted(nodes, src)][:, None].expand_as(ends)
        return self.link(torch.cat([starts, ends, starts * ends], dim=-1))[..., 0]

    def observe(self, src, dst, time):
        seen = self.neighbours.cur_e_id
        while len(self.times) < seen + len(time):
            self.times = self.times.repeat(2)
        self.times[seen : seen + len(time)] = time
        self.memory.update_state(src, dst, time, torch.zeros(len(src), 1, device=src.device))
        self.neighbours.insert(src, dst)


class Tgn:
    """Trains until `patience` epochs bring no better MRR on the first `validation_queries`.

    `device` is by default a GPU if the process can see one, as under `[resources]` with `gpus = 1`.
    """

    softmax = True

    def __init__(self, width=32, batch=100, epochs=30, patience=3, validation_queries=500, device=None):
        self.width, self.batch, self.epochs = width, batch, epochs
        self.patience, self.validation_queries = patience, validation_queries
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))

    def fit(self, train):
        self.tick = train.time[-1] / len(train.time) / TICKS_PER_GAP
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(train.seed)
            self.network = Network(train.nodes, self.width, self.device)
        optimiser = torch.optim.Adam(self.network.parameters(), lr=0.003)
        rng, best, best_mrr, best_epoch = np.random.default_rng(train.seed), None, 0.0, 0
        for epoch in range(self.epochs):
            self.train_epoch(train, optimiser, rng)
            mrr = train.validate(self.validation_queries)
            if mrr > best_mrr:
                best, best_mrr, best_epoch = copy.deepcopy(self.network), mrr, epoch
            elif epoch - best_epoch >= self.patience:
                break
        self.network = best

    def train_epoch(self, train, optimiser, rng):
        """Leaves the memory at the end of the training events, where `validate` and `update` continue."""
        network = self.network.train()
        network.memory.reset_state()
        network.neighbours.reset_state()
        for src, dst, time in self.batches(train.src, train.dst, train.time):
            negatives = self.tensor(rng.choice(train.pool, (len(src), NEGATIVES)))
            scores = network(src, torch.column_stack([dst, negatives]), time[0])
            loss = -scores.log_softmax(dim=1)[:, 0].mean()
            network.observe(src, dst, time)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            network.memory.detach()
        with torch.no_grad():
            network.eval()

    @torch.no_grad()
    def score(self, src, time, candidates):
        scores = self.network(self.tensor([src]), self.tensor(candidates)[None], int(time / self.tick))
        return scores[0].cpu().numpy()

    @torch.no_grad()
    def update(self, src, dst, time):
        for batch in self.batches(src, dst, time):
            self.network.observe(*batch)

    def batches(self, src, dst, time):
        return zip(*(self.tensor(own).split(self.batch) for own in (src, dst, time / self.tick)), strict=True)

    def tensor(self, values):
        return torch.as_tensor(values, device=self.device).long()
