# gcrun -n 3 --servers 1 --elastic python embedding.py
import os
import signal

import torch

from groupcomm.ml import Adam, KVStore, Rows

WORDS, WIDTH, STEPS = 1000, 8, 200
torch.manual_seed(0)
truth = torch.randn(WORDS, WIDTH)  # A pair of words is labelled with the sum of their rows.

with KVStore("dist_sync") as store:
    if store.role != "worker":
        store.serve()
        raise SystemExit
    store.set_optimiser(Adam(learning_rate=0.1, lazy=True))
    store.init("table", torch.zeros(WORDS, WIDTH), row_sparse=True)
    torch.manual_seed(first_rank := store.rank)

    for step in range(STEPS):
        if step == STEPS // 4 and first_rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)  # The others go on without it.
        pairs = torch.randint(WORDS, (256, 2))
        ids, places = pairs.unique(return_inverse=True)
        rows = torch.from_dlpack(store.pull_rows("table", ids).values).requires_grad_()
        loss = torch.nn.functional.mse_loss(rows[places].sum(1), truth[pairs].sum(1))
        loss.backward()
        store.push("table", Rows(ids, rows.grad))

    error = (torch.from_dlpack(store.pull("table")) - truth).square().mean()
    print(f"squared error {error:.4f}, after losing {store.dead_nodes()} worker")
