# gcrun -n 3 --elastic --restarts 10 python elastic_ddp.py
import torch
from torch import nn

from groupcomm.elastic import ElasticDDP

network = nn.Linear(8, 1)
optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
model = ElasticDDP(network, optimizer)

for step in model.steps(1000):
    with model.attempt():
        # Every rank draws the step's whole batch, and takes its own share.
        batch = torch.randn(64, 8, generator=torch.Generator().manual_seed(step))
        inputs, weight = model.share(batch)
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
        (weight * loss).backward()
        optimizer.step()

print(f"the weights sum to {network.weight.sum():.3f}")
