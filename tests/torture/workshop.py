"""The daemon's real store, runner and decisions in this process, where a fault can be aimed at one call."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from sentinel.proposals.instance import Instance, make_private_folder
from sentinel.protocol import params
from sentinel.protocol.locations import AREA_NAME, Locations
from sentinel.store.database import StoreFailure
from sentinel.store.records import Caller
from sentinel.store.verification import verify
from tests.support.trees import portrait
from tests.torture.faults import Crash, Faults, FaultyDatabase, FaultyKernel

PERSON = Caller("person", os.getuid(), os.getpid())


class Workshop:
    """The instance and the folder `here` lie on the first volume, and `there` on the last."""

    def __init__(self, volumes, disks=(), *, hard_links=True):
        self.volumes, self.disks = [Path(volume) for volume in volumes], disks
        self.places = Locations(self.volumes[0] / "home")
        self.here, self.there = self.volumes[0] / "here", self.volumes[-1] / "there"
        self.areas = (self.places.area, self.volumes[-1] / AREA_NAME)
        self.instance = None
        self.hard_links = hard_links

    def reset(self, populate):
        self.stop()
        for folder in (self.places.home, self.here, self.there, self.volumes[-1] / AREA_NAME):
            wipe(folder)
        self.here.mkdir()
        self.there.mkdir()
        populate(self.here, self.there)
        make_private_folder(self.places)
        for disk in self.disks:
            subprocess.run(["sync", "-f", disk.path], check=True)
        self.start()

    def start(self, faults=None):
        self.stop()
        self._kernel = FaultyKernel(Faults(), hard_links=self.hard_links)
        self.instance = Instance(self.places, FaultyDatabase(self.places.store, Faults()), self._kernel)
        with self.under(faults or Faults()):
            self.instance.recover()

    def stop(self):
        if self.instance:
            self._kernel.forget_folders()
            self.instance.store.database.close()
            self.instance = None

    @contextmanager
    def under(self, faults):
        """If the daemon would have died in the block, it is stopped, and disks that lost power are mounted anew."""
        self._kernel.faults = self.instance.store.database.faults = faults
        try:
            yield
        except (Crash, StoreFailure):
            self.stop()
            for disk in self.disks:
                disk.reboot()
        else:
            self._kernel.faults = self.instance.store.database.faults = Faults()

    def submit(self, targets, **fields):
        plan = {"claw_id": "torture", "operation_type": "test", "cwd": str(self.here), "targets": [*targets], **fields}
        return self.instance.submissions.submit(PERSON, plan, None).id

    def approve(self, proposal_id, skip=()):
        digest = self.instance.store.proposals.header(proposal_id)["digest"]
        self.instance.decisions.decide(PERSON, proposal_id, digest, "I confirm", "delete permanently", skip)
        return proposal_id

    def propose_undo(self, id=None, **asked):
        return self.instance.going_back.undo(PERSON, params.Undo(id=id, **asked)).id

    def propose_purge(self, proposal_id):
        return self.instance.going_back.purge(PERSON, params.Purge(ids=[proposal_id])).id

    def run(self, faults=None):
        with self.under(faults or Faults()):
            self.instance.runner.drain()

    def commit(self, proposal_id, skip=()):
        self.approve(proposal_id, skip)
        self.run()
        assert self.state(proposal_id) == "committed", self.instance.store.proposals.header(proposal_id)["reason"]
        return proposal_id

    def state(self, proposal_id):
        return self.instance.store.proposals.header(proposal_id)["state"]

    def outcome(self, proposal_id, faults):
        """Restart on healthy disks. Only a disk that failed may have kept a rollback from finishing by itself."""
        if self.instance:
            told = self.state(proposal_id)
            self.start()
            assert self.state(proposal_id) == told
        else:
            self.start()
        if self.state(proposal_id) == "rollback_failed" and faults.mode != "crash":
            self.instance.decisions.resolve(PERSON, proposal_id, "rollback", "I confirm")
            self.run()
        header = self.instance.store.proposals.header(proposal_id)
        assert header["state"] in ("committed", "rolled_back"), header["reason"]
        verify(self.places)
        return header["state"]

    def picture(self):
        sides = (("here", self.here), ("there", self.there))
        return {f"{side}/{name}": facts for side, folder in sides for name, facts in portrait(folder).items()}

    def kept(self):
        """Every name in Sentinel's own folders."""
        return [path for area in self.areas for path in area.glob("*/*")]


def wipe(folder):
    if folder.exists():
        for parent, folders, _ in os.walk(folder):
            for name in folders:
                if not os.path.islink(path := os.path.join(parent, name)):
                    os.chmod(path, 0o700)
        shutil.rmtree(folder)
