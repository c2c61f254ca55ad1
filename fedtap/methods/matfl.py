"""MaT-FL (Cai et al., 2023): encoders are averaged within groups found anew every round."""

from pydantic import PositiveInt
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import squareform
from torch import Tensor

from fedtap.methods.messages import Message, Uploads
from fedtap.methods.personalised import Personalised
from fedtap.methods.vectors import gram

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
    """Decoders stay local, and a client that is alone in its group keeps its encoder."""

    class Options(Personalised.Options):
        groups: PositiveInt = 2
        """K."""

    options: Options

    def aggregate(self, round: int, uploads: Uploads) -> dict[int, Message]:
        self.follow(uploads)
        labels = list(range(len(uploads)))
        if len(uploads) > self.options.groups:
            labels = cluster(cosine_distances(gram(self.offsets(uploads))), self.options.groups)
        downloads: dict[int, Message] = {}
        for group in sorted(set(labels)):
            members = [c for c, label in zip(uploads, labels, strict=True) if label == group]
            downloads |= self.unite({client: uploads[client] for client in members})
        return downloads
