"""Which actor holds each client. All of a client's tasks live in the same one."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from fedtap.members import Member
from fedtap.schedule import Schedule


class Homes:
    """A client that is drawn gets its home only then, where the round has the least work."""

    def __init__(self, schedule: Schedule, actors: int) -> None:
        self._schedule, self._actors = schedule, actors
        owners = [member for member in schedule.members if member.id == member.client]
        self._homes = {} if schedule.is_sampled else spread(owners, actors)

    def of(self, ids: Iterable[int], round: int) -> dict[int, int]:
        owners = {id: self._schedule.members[id].client for id in ids}
        if homeless := [client for client in owners.values() if client not in self._homes]:
            drawn = {member.client for member in self._schedule.participants(round)}
            load = Counter(self._homes[client] for client in drawn & self._homes.keys())
            for client in dict.fromkeys(homeless):
                self._homes[client] = min(range(self._actors), key=load.__getitem__)
                load[self._homes[client]] += 1
        return {id: self._homes[client] for id, client in owners.items()}

    def vacate(self, id: int) -> None:
        """Its actor holds nothing of it any more."""
        if len(self._schedule.tasks_of(self._schedule.members[id].client)) == 1:
            del self._homes[id]


def spread(members: Sequence[Member], actors: int) -> dict[int, int]:
    """Each client's actor, chosen so that in few rounds does one actor keep the others waiting."""
    load = np.zeros((actors, 1 + max(member.last for member in members)), int)
    room, chosen = np.full(actors, math.ceil(len(members) / actors)), {}
    for id, rounds in sorted(((m.id, m.present) for m in members), key=lambda own: -len(own[1])):
        busy = load[:, rounds]
        lengthened = (busy == busy.max(0)).sum(1)
        # The last key decides first. On a tie the fullest actor wins, which leaves others free.
        home = int(np.lexsort((-load.sum(1), busy.sum(1), lengthened, room == 0))[0])
        chosen[id] = home
        load[home, rounds] += 1
        room[home] -= 1
    return chosen
