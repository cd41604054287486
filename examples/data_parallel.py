"""Fit a network to a surface on several processes: mpiexec -n 4 python examples/data_parallel.py

It also runs without mpiexec, and prints the same losses on 1, 2, 4 or 8 ranks.
"""

import nbgrad as torch
import nbgrad.distributed as dist
from nbgrad import nn
from nbgrad.utils.data import DataLoader, DistributedSampler, TensorDataset

POINTS, BATCH, EPOCHS = 4096, 128, 5


def main() -> None:
    dist.init_process_group()
    rank, ranks = dist.get_rank(), dist.get_world_size()
    if rank == 0:
        print(f"ranks: {ranks}, threads in each: {torch.get_num_threads()}")

    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)  # every rank makes the same data, and the sampler shares it out
    x = torch.randn(POINTS, 2)
    data = TensorDataset(x, x[:, :1].sin() * x[:, 1:])
    sampler = DistributedSampler(data)
    loader = DataLoader(data, BATCH // ranks, sampler=sampler)

    layers = [nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1)]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)

    for epoch in range(EPOCHS):
        sampler.set_epoch(epoch)
        total = torch.zeros(())
        for inputs, targets in loader:
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(inputs), targets)
            loss.backward()  # averages the gradients over the ranks
            optimizer.step()
            total += loss.detach()
        dist.all_reduce(total, dist.ReduceOp.AVG)
        if rank == 0:
            print(f"epoch {epoch}: loss {total.item() / len(loader):.5f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
