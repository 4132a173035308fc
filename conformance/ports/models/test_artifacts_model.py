"""Artifacts are a set of contents, and one that is damaged is as good as absent."""

import os
from contextlib import nullcontext
from hashlib import sha256

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from actors.reducers.errors import ActorsError
from actors.substrate.disk.artifacts import PIECE_BYTES, FileArtifacts
from actors.substrate.disk.storage import DiskStorage
from conformance.ports.models.machine import (
    PICKS,
    SIDES,
    Machine,
    depths,
    explore,
    on_loop,
    pick,
    require_caught,
)

pytestmark = pytest.mark.slow
CONTENTS = [b"", b"\0\xff\r\n", b"x" * PIECE_BYTES + b"y"]
BY_DIGEST = {sha256(content).hexdigest(): content for content in CONTENTS}
DIGESTS = st.sampled_from(list(BY_DIGEST))


class ArtifactsMachine(Machine):
    def __init__(self, *args):
        super().__init__(*args)
        self.whole, self.damaged = set(), set()

    @rule(side=SIDES, digest=DIGESTS, cut=st.integers(0, 4))
    def put(self, side, digest, cut):
        content = BY_DIGEST[digest]
        stored = self.handles[side].put([content[:cut], content[cut:]], self.folder)
        assert stored == (digest, len(content))
        self.whole.add(digest)
        self.damaged.discard(digest)

    @rule(side=SIDES, digest=DIGESTS)
    def a_put_is_cut_short(self, side, digest):
        def pieces():
            yield BY_DIGEST[digest]
            raise OSError("The step's file is gone.")

        with pytest.raises(OSError, match="gone"):
            self.handles[side].put(pieces(), self.folder)
        assert not list(self.folder.glob("*.artifact"))

    @precondition(lambda self: self.whole)
    @rule(which=PICKS, keeping_its_time=st.booleans())
    def damage(self, which, keeping_its_time):
        digest = pick(sorted(self.whole), which)
        file = self.folder / "artifacts" / digest
        before = file.stat()
        file.chmod(0o600)
        file.write_bytes(b"?" + BY_DIGEST[digest][1:])
        if keeping_its_time:
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        self.whole.remove(digest)
        self.damaged.add(digest)

    @rule(digests=st.sets(DIGESTS))
    @on_loop
    async def collect(self, digests):
        storage = DiskStorage(self.folder, None)
        listed = await storage.artifacts()
        assert listed.keys() == self.whole | self.damaged
        due = {digest: listed[digest] for digest in digests & listed.keys()}
        assert await storage.remove_artifacts(due) == due.keys()
        self.whole -= digests
        self.damaged -= digests

    @rule(side=SIDES)
    @on_loop
    async def read(self, side):
        for digest, content in BY_DIGEST.items():
            pieces = self.handles[side].read(digest)
            if digest in self.whole:
                assert b"".join([piece async for piece in pieces]) == content
            else:
                with pytest.raises(ActorsError, match=digest):
                    await anext(pieces, None)


@depths
def test_it_behaves_as_the_model(depth, tmp_path):
    explore(ArtifactsMachine, lambda it: nullcontext(FileArtifacts(it)), tmp_path, 8 * depth)


class TrustsTheSeal(FileArtifacts):
    def require_whole(self, digest, *, trust_seal=True):
        super().require_whole(digest)


def test_a_planted_bug_is_caught(tmp_path):
    require_caught(ArtifactsMachine, lambda it: nullcontext(TrustsTheSeal(it)), tmp_path)
