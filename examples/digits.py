"""Train a classifier on the UCI handwritten digits, then watch the checker catch a mistake.

Needs scikit-learn, which ships the data. Run it with `python digits.py`.
"""

import numpy as np
from sklearn.datasets import load_digits

import nbgrad as torch
import nbgrad.nn.functional as F
from nbgrad import nn

EPOCHS, BATCH, HELD_OUT = 20, 64, 360


def load():
    """Return (images, labels) for training, and the same for rows that training never sees."""
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images = torch.tensor(digits.data[order], dtype=torch.float32)
    labels = torch.tensor(digits.target[order])
    images /= 16  # in place, from 0..16 to 0..1
    return (images[HELD_OUT:], labels[HELD_OUT:]), (images[:HELD_OUT], labels[:HELD_OUT])


@torch.no_grad()
def accuracy(model, images, labels):
    guesses = model(images).numpy().argmax(axis=1)
    return (guesses == labels.numpy()).mean()


def train(model, training, held_out):
    images, labels = training
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    batches = list(zip(images.split(BATCH), labels.split(BATCH), strict=True))
    for epoch in range(1, EPOCHS + 1):
        total = 0.0
        for inputs, targets in batches:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(inputs), targets)
            loss.backward()
            optimizer.step()
            total += loss.item() * len(inputs)
        optimizer.param_groups[0]["lr"] *= 0.9
        score = accuracy(model, *held_out)
        print(f"epoch {epoch:2}/{EPOCHS}  loss {total / len(images):.4f}  held out {score:.1%}")


def mistaken_loss(model, images, labels):
    """Add a skip connection in place, over values that relu's gradient needs."""
    first, _, last = model
    inner = first(images)
    hidden = F.relu(inner)
    hidden += inner
    return F.cross_entropy(last(hidden), labels)


def corrected_loss(model, images, labels):
    """The same, with the fix that the error suggests."""
    first, _, last = model
    inner = first(images)
    hidden = F.relu(inner)
    hidden = hidden + inner
    return F.cross_entropy(last(hidden), labels)


def main():
    torch.manual_seed(0)
    training, held_out = load()
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(inplace=True), nn.Linear(128, 10))
    print(f"Training on {len(training[0])} digits. A first run compiles its kernels.")
    train(model, training, held_out)
    print(f"Accuracy on {HELD_OUT} held-out digits: {accuracy(model, *held_out):.1%}")

    print("\nNow a mistake: a skip connection written as `hidden += inner`.\n")
    model.zero_grad()
    try:
        mistaken_loss(model, *training).backward()
    except torch.autograd.InplaceError as error:
        print(f"InplaceError: {error}")

    corrected_loss(model, *training).backward()
    largest = np.abs(model[0].weight.grad.numpy()).max()
    print(f"\nWith `hidden = hidden + inner`, backward runs (largest gradient {largest:.3f}).")


if __name__ == "__main__":
    main()
