"""The default's APA: recognises newcomers, and adds prototypes for clients that have none."""

import torch
from torch import Tensor

from fedtap.methods.fedtap import apa, pga
from fedtap.methods.fedtap.pool import Pool
from fedtap.methods.fedtap.settings import FedTAPSettings


def recognise(pool: Pool, clients: list[int], moves: Tensor, settings: FedTAPSettings) -> list[int]:
    """Gives a prototype to the newcomers whose first update is like its founders' first.

    `moves` holds the sketches of the round's updates. Returns the rows that were recognised.
    Alike newcomers are judged together, since their mean is less noisy than each of them.
    """
    rows = [row for row, client in enumerate(clients) if client not in pool.mixtures]
    if not (rows and pool.prototypes):
        return []
    z, ids, recognised = pga.normalise(moves), list(pool.prototypes), []
    for group in _groups(z, rows, settings.M + len(ids), settings):
        similarity, nearest = pga.cosines(z[group].mean(0), pool.stacked("origin")).max(0)
        if not settings.adds or similarity >= settings.delta_add:
            pool.mixtures |= {clients[row]: {ids[nearest]: 1.0} for row in group}
            recognised += group
    return recognised


def add(pool: Pool, sketches: Tensor, settings: FedTAPSettings) -> list[int]:
    """Eq. 13 and 14, once for each group of alike clients. Returns at most M new ids."""
    z, calling = pga.normalise(sketches), torch.ones(len(sketches), dtype=torch.bool)
    if pool.prototypes:
        calling = apa.unrepresented(z, pool.stacked("sketch"), settings.delta_add) & settings.adds
    rows = calling.nonzero()[:, 0].tolist()
    groups = _groups(z, rows, settings.M, settings) if rows else []
    return [pool.add(sketches[group].mean(0)) for group in groups]


def _groups(z: Tensor, rows: list[int], most: int, settings: FedTAPSettings) -> list[list[int]]:
    groups = [[rows[i] for i in cluster] for cluster in apa.clusters(z[rows], most)]
    return apa.merged(groups, z, settings.delta_add) if settings.prunes else groups
