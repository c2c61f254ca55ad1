"""FedTAP with faults on cue. A cue is a file, which the fault uses up."""

import os
import signal
import sys
import time
from pathlib import Path
from typing import Annotated

from fedtap.methods.fedtap.method import FedTAP
from fedtap.settings import Placement


class Saboteur(FedTAP):
    class Options(FedTAP.Options):
        cues: Annotated[str, Placement]

    spoiled = False

    def train(self, client):
        time.sleep(0.01 * ((7 - client.id) % 3))  # so that actors answer out of order
        if self._cue(f"kill-client-{client.round}"):
            die()
        if self.options.M == 13 and client.round == 2:
            Saboteur.spoiled = True  # for the rest of this process, as a CUDA error would
        if Saboteur.spoiled:
            raise KeyError("unlucky")
        return super().train(client)

    def aggregate(self, round, uploads):
        if self._cue(f"kill-server-{round}"):
            die()
        if self._cue(f"kill-writer-{round}"):
            die_in_the_second_write()
        if self._cue(f"exit-{round}"):
            sys.exit()
        hold = Path(self.options.cues, f"hold-{round}-{self.options.M}")
        if hold.exists():
            hold.with_name("held").touch()
            while hold.exists():
                time.sleep(0.05)
        return super().aggregate(round, uploads)

    def _cue(self, name):
        try:
            Path(self.options.cues, name).unlink()
        except FileNotFoundError:
            return False
        return True


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def die_in_the_second_write():
    os.fsync = lambda _: setattr(os, "fsync", die)
