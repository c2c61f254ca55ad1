"""MaT-FL (Cai et al., 2023): encoders are averaged within groups found anew every round."""

from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import squareform
from torch import Tensor

from fedtap.methods.base import Message
from fedtap.methods.personalised import Personalised
from fedtap.methods.settings import MaTFLSettings
from fedtap.methods.vectors import gram, mean

ROUNDING = 1e-12
"""A squared deviation below this share of the squared offsets counts as zero."""


def cosine_distances(products: Tensor) -> Tensor:
    """Between deviations from the mean. One that is zero is at distance 1 from all others."""
    centred = products - products.mean(dim=0) - products.mean(dim=1, keepdim=True) + products.mean()
    squares = centred.diagonal()
    scale = squares.rsqrt().where(squares > ROUNDING * products.diagonal().mean(), 0)
    return (1 - centred * scale * scale[:, None]).clamp(min=0).fill_diagonal_(0)


def cluster(distances: Tensor, groups: int) -> list[int]:
    """Each row's group, by agglomerative clustering with average linkage."""
    tree = linkage(squareform(distances.numpy(), checks=False), "average")
    return cut_tree(tree, n_clusters=groups).ravel().tolist()


class MaTFL(Personalised):
    """Decoders stay local, and a client that is alone in its group downloads nothing."""

    Options = MaTFLSettings
    options: MaTFLSettings

    def aggregate(self, round: int, uploads: dict[int, Message]) -> dict[int, Message]:
        self.follow(uploads)
        if len(uploads) <= self.options.groups:
            return {}
        labels = cluster(cosine_distances(gram(self.offsets(uploads))), self.options.groups)
        downloads: dict[int, Message] = {}
        for group in range(self.options.groups):
            members = [c for c, label in zip(uploads, labels, strict=True) if label == group]
            if len(members) > 1:
                average = mean(self.offsets(members))
                for offset in self.offsets(members):
                    offset.copy_(average)
                average += self.initial["encoder"]
                downloads |= {client: {"encoder": average} for client in members}
        return downloads
