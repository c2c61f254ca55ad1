"""Which training images are held out, and which client gets each of the rest."""

import numpy as np

from fedtap.seeding import generator


def hold_out(
    images: int, share: float, pictures: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Training and hold-out indices. They depend on neither the seed nor the clients.

    Images with the same number in `pictures` are copies, and stay together.
    """
    pictures = np.arange(images) if pictures is None else pictures
    order = generator(0, "holdout").permutation(np.unique(pictures))
    held = np.isin(pictures, order[: max(1, round(share * len(order))) if share else 0])
    return np.flatnonzero(~held), np.flatnonzero(held)


def equal_shares(indices: np.ndarray, clients: int, seed: int) -> list[np.ndarray]:
    return np.array_split(generator(seed, "partition").permutation(indices), clients)


def dirichlet_cut(rng: np.random.Generator, images: int, clients: int, alpha: float) -> np.ndarray:
    """The client of each image, in runs whose lengths follow Dirichlet(alpha) proportions."""
    bounds = np.round(rng.dirichlet([alpha] * clients).cumsum() * images)
    return np.searchsorted(bounds, np.arange(images), side="right")


def dirichlet_shares(
    indices: np.ndarray, classes: np.ndarray, clients: int, alpha: float, seed: int
) -> list[np.ndarray]:
    """Divide the images of each class by Dirichlet(alpha) proportions.

    `classes` has one entry per index. A client left with nothing takes one from the largest share.
    """
    rng = generator(seed, "partition")
    owner = np.empty(len(indices), dtype=int)
    for value in np.unique(classes):
        members = rng.permutation(np.flatnonzero(classes == value))
        owner[members] = dirichlet_cut(rng, len(members), clients, alpha)
    for client in np.setdiff1d(np.arange(clients), owner):
        owner[rng.choice(np.flatnonzero(owner == np.bincount(owner).argmax()))] = client
    return [indices[owner == client] for client in range(clients)]
