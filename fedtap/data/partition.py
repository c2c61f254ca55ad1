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


def equal_shares(
    indices: np.ndarray, clients: int, seed: int, amounts: np.ndarray | None = None
) -> list[np.ndarray]:
    """At random. Their sizes are equal, or in proportion to `amounts`."""
    shuffled = generator(seed, "partition").permutation(indices)
    if amounts is None:
        return np.array_split(shuffled, clients)
    return np.split(
        shuffled, np.round(amounts.cumsum() / amounts.sum() * len(indices))[:-1].astype(int)
    )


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
    return by_owner(indices, owner, clients)


def few_class_shares(
    indices: np.ndarray, classes: np.ndarray, clients: int, each: int, seed: int
) -> list[np.ndarray]:
    """Each client has `each` classes, and a class is divided equally among those who have it.

    The clients' first classes go round in turn, so that with enough clients none is left out.
    """
    rng = generator(seed, "partition")
    values = rng.permutation(np.unique(classes))
    priority = rng.random((clients, len(values)))
    priority[np.arange(clients), np.arange(clients) % len(values)] = -1
    has = priority.argsort(1).argsort(1) < each
    owner = np.full(len(indices), clients)
    for value, holders in zip(values, map(np.flatnonzero, has.T), strict=True):
        if len(holders):
            members = rng.permutation(np.flatnonzero(classes == value))
            owner[members] = np.resize(holders, len(members))
    return by_owner(indices, owner, clients)


def by_owner(indices: np.ndarray, owner: np.ndarray, clients: int) -> list[np.ndarray]:
    """Each client's indices, in order. Those of a higher owner go to nobody."""
    order = owner.argsort(kind="stable")
    return np.split(indices[order], owner[order].searchsorted(np.arange(clients) + 1))[:-1]
