"""Runs that use another's clients, for as long as their servers ask the same of them.

Each follower has a server of its own, which plays the leader's round again from a tape. One that
asks for something else gets a checkpoint from before that round, and goes on elsewhere.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from fedtap.errors import StoreError
from fedtap.federation import kinship, tape
from fedtap.federation.checkpoint import Checkpoints
from fedtap.federation.executor import Executor
from fedtap.federation.jobs import GetKeysRead, GetState
from fedtap.federation.plan import Plan
from fedtap.federation.round_loop import RoundLoop
from fedtap.federation.tree import copied
from fedtap.provenance import digest
from fedtap.results.store import Store
from fedtap.results.tables import is_done

OpenLoop = Callable[[Plan, tape.Player], RoundLoop]


class Follower(NamedTuple):
    plan: Plan
    loop: RoundLoop
    player: tape.Player
    checkpoints: Checkpoints
    lock: ExitStack


class Followers:
    def __init__(self, store: Store, plans: Sequence[Plan] = ()) -> None:
        self._store, self._plans = store, plans
        self.present: list[Follower] = []
        self.parted: dict[str, str] = {}
        """By run id, what each did otherwise. Those with the same answer may go on together."""
        self.rounds = 0
        """How many they have played, all together."""
        self._keys_read: set[str] = set()

    @contextmanager
    def joining(self, checkpoint: str | None, open_loop: OpenLoop) -> Iterator[None]:
        """They can, if their latest checkpoint is the leader's. On the way out, all let go."""
        try:
            for plan in self._plans:
                if plan.run_id not in self.parted:
                    self._join(plan, checkpoint, open_loop)
            yield
        finally:
            while self.present:
                self.present.pop().lock.close()

    def play(self, leader: RoundLoop, recorder: tape.Recorder) -> None:
        """The leader's next round, and then each follower's."""
        if not self.present:
            leader.play()
            return
        earlier = _Earlier(leader)
        recorder.tape = calls = list[tape.Call]()
        try:
            leader.play()
        finally:
            recorder.tape = None
        asked = dict.fromkeys((id for call in calls for id in call.jobs), GetKeysRead())
        self._keys_read.update(*recorder.run(leader.round, asked).values())
        outlook = kinship.outlook(leader.problem, leader.round, self._keys_read)
        for follower in self.present:
            state = follower.loop.snapshot()
            own = kinship.outlook(follower.loop.problem, leader.round, self._keys_read)
            if not (reason := _replay(follower, calls) if own == outlook else own):
                self.rounds += 1
                continue
            follower.loop.load_state(state)
            earlier.save(follower)
            self._part(follower, digest(leader.round, reason))

    def save(self, leader: Checkpoints, name: str) -> None:
        for follower in self.present:
            follower.checkpoints.save_beside(follower.loop, leader, name)

    def _join(self, plan: Plan, name: str | None, open_loop: OpenLoop) -> None:
        checkpoints, player = Checkpoints(self._store, plan), tape.Player()
        self.parted[plan.run_id] = plan.run_id  # alone, unless all goes well
        with ExitStack() as lock:
            acquire = lock.enter_context(self._store.lock(plan.run_id))
            if not acquire() or is_done(self._store, plan.run_id):
                return
            if (latest := checkpoints.latest()) != name:
                self.parted[plan.run_id] = digest(latest)
                return
            try:
                loop = open_loop(plan, player)
                checkpoints.restore_server(loop, name) if name else loop.prepare()
            except (Exception, SystemExit):  # it will meet this again by itself, and report it
                return
            del self.parted[plan.run_id]
            self.present.append(Follower(plan, loop, player, checkpoints, lock.pop_all()))

    def _part(self, follower: Follower, reason: str) -> None:
        self.present = [other for other in self.present if other is not follower]
        follower.lock.close()
        self.parted[follower.plan.run_id] = reason


def _replay(follower: Follower, calls: list[tape.Call]) -> object:
    """Why it cannot follow this round, if it cannot."""
    follower.player.insert(calls)
    try:
        follower.loop.play()
        follower.player.check_ended()
    except tape.Differs as difference:
        return difference.args
    except StoreError:
        raise
    except (Exception, SystemExit):
        return follower.plan.run_id
    finally:
        follower.player.insert([])
    return None


class _Earlier:
    """The clients as they were before a round. Only its participants can have changed since."""

    def __init__(self, leader: RoundLoop) -> None:
        self._clients: Executor = leader.executor
        members = leader.problem.schedule.participants(leader.round + 1) if leader.round else ()
        jobs = {member.id: GetState() for member in members}
        self._states = copied(self._clients.run(leader.round, jobs))
        self._saved: list[tuple[Checkpoints, str]] = []

    def save(self, follower: Follower) -> None:
        loop, checkpoints = follower.loop, follower.checkpoints
        if self._saved:
            checkpoints.save_beside(loop, *self._saved[0])
        elif loop.round:
            self._saved.append((checkpoints, checkpoints.save(loop, self)))

    def run(self, round: int, jobs: Any) -> dict[int, Any]:
        absent = self._clients.run(round, {id: jobs[id] for id in jobs if id not in self._states})
        return {id: absent[id] if id in absent else self._states[id] for id in jobs}
