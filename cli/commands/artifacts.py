"""The command that prints an artifact."""

import sys
from codecs import getincrementaldecoder
from contextlib import aclosing

from actors.cli.printing import harmless, print_json
from actors.operations.registry import perform
from actors.root import open_project


async def artifact(digest: str, as_json: bool) -> None:
    """A pipe gets the exact bytes. A terminal gets text on which no escape sequence acts."""
    size, decoder = 0, getincrementaldecoder("utf-8")("replace")
    async with (
        open_project(".") as project,
        aclosing(perform("artifact", project, digest=digest)) as pieces,
    ):
        async for piece in pieces:
            size += len(piece)
            if not as_json:
                shown = harmless(decoder.decode(piece)).encode() if sys.stdout.isatty() else piece
                sys.stdout.buffer.write(shown)
    if as_json:
        print_json({"digest": digest, "size": size})
