"""Whose code a verifier is: the user's, or the work's that it is to judge."""

import re
from posixpath import normpath

from actors.reducers.graph.format import Verifier

# A script of the user's checkout, alone or after an interpreter and its flags.
_OWN_SCRIPT = (
    r"""\s*(?:(?:/[\w./-]+|\w[\w.-]*) +(?:-[\w-]+ +)*)?"""
    r"""(?P<quote>"?)\$(?:ACTORS_ROOT|\{ACTORS_ROOT\})(?P<closed>"?)/(?P<rest>.*)"""
)

IN_WORKTREE = (
    "its verify command could run code from the worktree, which the run can change. Begin it with "
    '"$ACTORS_ROOT"/SCRIPT, or set verify.trust_worktree = true.'
)


def may_be_the_works(verifier: Verifier) -> bool:
    """Whether, in a worktree, the work could choose what judges it, without the user's leave."""
    return verifier.run is not None and not (verifier.trust_worktree or code_paths(verifier))


def code_paths(verifier: Verifier) -> tuple[str, ...]:
    """Where in the user's checkout its script or module may be."""
    if verifier.python:
        module = verifier.python.partition(":")[0].replace(".", "/")
        return f"{module}/__init__.py", f"{module}.py"
    if not (found := re.match(_OWN_SCRIPT, verifier.run or "")):
        return ()
    end = '"' if found["quote"] and not found["closed"] else r"[\s;&|<>]"
    return (normpath(re.split(end, found["rest"])[0]),)
