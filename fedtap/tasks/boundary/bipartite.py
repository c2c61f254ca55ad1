"""Maximum matchings of up to 64 bipartite graphs that differ only in their right vertices.

SciPy's matchers hold the GIL and take one graph per call. Here every step is a NumPy operation over
all the graphs: a greedy start, then augmenting paths from a breadth-first forest until there are
none, which by Berge's lemma leaves every matching at its maximum.
"""

import numpy as np

from fedtap.tasks.boundary.layers import pack, unpack

NONE = -1


def maximum_matching(neighbours: np.ndarray, layers: np.ndarray) -> np.ndarray:
    """The bits of `layers` that are matched.

    Row i of `neighbours` lists the right vertices of left vertex i, preferred ones first, with
    `NONE` for gaps. No column names a vertex twice. Right vertex j exists in graph k if bit k of
    `layers[j]` is set.
    """
    matching = _Matching(neighbours, layers)
    roots = matching.start_greedily()
    while roots.size:
        ends, parent = matching.search(roots)
        found = ends != NONE
        matching.augment(ends[found], parent)
        graph = roots // matching.stride
        roots = roots[~found & np.isin(graph, graph[found])]
    return pack(matching.left_of.reshape(matching.depth, -1)[:, : len(layers)] != NONE)


class _Matching:
    """On either side, vertex i of graph k has the number k·stride + i."""

    def __init__(self, neighbours: np.ndarray, layers: np.ndarray) -> None:
        self.neighbours = neighbours
        self.depth = int(layers.max()).bit_length()
        self.stride = max(len(neighbours), len(layers)) + 1
        self.layers = np.pad(layers, (0, self.stride - len(layers)))  # NONE indexes an empty word
        self.exists = unpack(self.layers, self.depth).ravel()

        listed = neighbours != NONE
        self.degree = listed.sum(axis=1)
        self.row_end = self.degree.cumsum()
        self.adjacent = np.extract(listed, neighbours)

        self.right_of = np.full(self.exists.size, NONE)
        self.left_of = np.full(self.exists.size, NONE)

    def start_greedily(self) -> np.ndarray:
        """Pair what is free, column by column; return the free left vertices that have an edge."""
        free_right = self.layers.copy()
        free_left = np.bitwise_or.reduce(self.layers.take(self.neighbours), axis=1)
        for column in self.neighbours.T:
            both = free_left & free_right.take(column)
            left = np.flatnonzero(both)
            both, right = both.take(left), column.take(left)
            free_left[left] ^= both
            free_right[right] ^= both
            first, pair = self._set_bits(both)
            self._pair(first + left.take(pair), first + right.take(pair))
        first, left = self._set_bits(free_left)
        return first + left

    def search(self, roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Grow disjoint alternating trees, each until it meets a free right vertex.

        Returns that vertex, or `NONE`, for each root, and the parent of each right vertex seen.
        """
        unseen, parent = self.exists.copy(), np.empty_like(self.left_of)
        ends = np.full(len(roots), NONE)
        frontier, tree = roots, np.arange(len(roots))
        while frontier.size:
            source, right = self._edges(frontier)
            source, right = _where(unseen.take(right), source, right)
            left = frontier.take(source)
            parent[right] = left  # of several claims to a vertex, one stands
            source, right = _where(parent.take(right) == left, source, right)
            unseen[right] = False
            frontier, tree = self.left_of.take(right), tree.take(source)
            finished, free = _where(frontier == NONE, tree, right)
            ends[finished] = free
            frontier, tree = _where(ends.take(tree) == NONE, frontier, tree)
        return ends, parent

    def augment(self, right: np.ndarray, parent: np.ndarray) -> None:
        """Swap the pairs along the paths from free `right` vertices back to their roots."""
        while right.size:
            left = parent.take(right)
            previous = self.right_of.take(left)
            self._pair(left, right)
            right = previous[previous != NONE]

    def _edges(self, left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All edges from `left`: their positions in it, and their right vertices."""
        row = left % self.stride
        degree = self.degree.take(row)
        source = np.arange(len(left)).repeat(degree)
        slot = (self.row_end.take(row) - degree.cumsum()).take(source) + np.arange(len(source))
        return source, (left - row).take(source) + self.adjacent.take(slot)

    def _set_bits(self, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each set bit: the first vertex of its graph, and the position of its word."""
        graph, position = np.divmod(np.flatnonzero(unpack(words, self.depth)), len(words))
        return graph * self.stride, position

    def _pair(self, left: np.ndarray, right: np.ndarray) -> None:
        self.right_of[left] = right
        self.left_of[right] = left


def _where(mask: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
    kept = np.flatnonzero(mask)
    return [array.take(kept) for array in arrays]
