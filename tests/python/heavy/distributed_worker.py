"""For torchrun: trains on this rank's share of each batch, and compares with one process."""

import copy

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from fusegraph.torch import report


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, 600) for width in (32, 600, 600))
        self.norm = nn.LayerNorm(600)
        self.head = nn.Linear(600, 4)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x).tanh()
        return self.head(self.norm(x))


def train(model, batches):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for x, labels in batches:
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimiser.step()


def main():
    distributed.init_process_group("gloo")
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
    torch.manual_seed(0)
    first = Classifier()
    batches = [(torch.randn(8, 32), torch.randint(4, (8,))) for _ in range(3)]
    shares = [(x[rank::ranks], labels[rank::ranks]) for x, labels in batches]
    alone = copy.deepcopy(first)
    train(alone, batches)
    # Dynamo cuts the graph at each bucket of gradients, unless it is told not to.
    for is_cut in (True, False):
        torch._dynamo.reset()
        torch._dynamo.config.optimize_ddp = is_cut
        model = copy.deepcopy(first)
        shared = DistributedDataParallel(model, bucket_cap_mb=1)
        train(torch.compile(shared, backend="fusegraph", options={"compile": "never"}), shares)
        torch.testing.assert_close(model.state_dict(), alone.state_dict(), rtol=1e-4, atol=1e-5)
        made = report(clear=True)
        assert not made.fallbacks and made.graphs == made.programs, made
        assert made.graphs > 2 if is_cut else made.graphs == 2, made
    print(f"rank {rank} agrees\n", end="")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
