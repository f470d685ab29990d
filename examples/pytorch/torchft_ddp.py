# torchft_lighthouse --bind 127.0.0.1:29510 --min_replicas 2 &
# TORCHFT_LIGHTHOUSE=http://127.0.0.1:29510 python torchft_ddp.py    # Once for each replica.
import socket
from datetime import timedelta

import torch
import torch.distributed as dist
import torchft
from torch import nn

from groupcomm.torchft import ProcessGroupGroupcomm

network = nn.Linear(8, 1)
sgd = torch.optim.SGD(network.parameters(), lr=0.01)
store = dist.TCPStore(socket.gethostname(), 0, is_master=True, wait_for_workers=False)
manager = torchft.Manager(
    pg=ProcessGroupGroupcomm(timedelta(seconds=20)),  # Well below the manager's timeouts.
    state_dict=network.state_dict,
    load_state_dict=network.load_state_dict,
    min_replica_size=2,
    rank=0,
    world_size=1,
    store_addr=store.host,
    store_port=store.port,
)
model = torchft.DistributedDataParallel(manager, network)
optimizer = torchft.Optimizer(manager, sgd)

while manager.current_step() < 1000:
    inputs = torch.randn(16, 8)
    optimizer.zero_grad()
    nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True)).backward()
    optimizer.step()

print(f"the weights sum to {network.weight.sum():.3f}")
manager.shutdown()
