"""What one start of Claude Code has used. It gives its cost only at its end, which may not come."""

import re
from collections.abc import Iterator
from typing import Any

from actors.reducers.runs.job import Usage
from actors.substrate.agents.driver import CACHED_SHARE, Totals, count, is_amount

_INPUT_USD = {"haiku": 1, "sonnet": 3}  # for a million tokens, by a word in the model's name
_OTHER_INPUT_USD = 5
_OUTPUT_TIMES = 5  # the price of input
_CARRIES_SINCE = [2, 1, 277]  # a resumed conversation's result includes the totals that it saved

_Tokens = tuple[int, ...]  # read, written, cached
_NONE = (0, 0, 0)


class Tally:
    version = ""

    def __init__(self, earlier: Usage) -> None:
        self._earlier = earlier
        self._messages: dict[str, _Tokens] = {}  # each is reported many times
        self._streaming: dict[str, dict[str, Any]] = {}  # by speaker
        self._sums: _Tokens = _NONE
        self._guessed_usd = 0.0

    def streamed(self, event: dict[str, Any], speaker: str) -> Iterator[Totals]:
        match event:
            case {"type": "message_start", "message": dict(message)}:
                self._streaming[speaker] = message
                yield self.counted(message)
            case {"type": "message_delta", "usage": usage} if speaker in self._streaming:
                yield self.counted(self._streaming[speaker] | {"usage": usage})

    def counted(self, message: dict[str, Any]) -> Totals:
        key, model = str(message.get("id") or len(self._messages)), str(message.get("model"))
        before = self._messages.get(key, _NONE)
        now = self._messages[key] = tuple(map(max, before, _tokens(message.get("usage"))))
        more = read, written, cached = [a - b for a, b in zip(now, before, strict=True)]
        self._sums = tuple(a + b for a, b in zip(self._sums, more, strict=True))
        price = next((usd for word, usd in _INPUT_USD.items() if word in model), _OTHER_INPUT_USD)
        self._guessed_usd += (read + written * _OUTPUT_TIMES + cached * CACHED_SHARE) * price / 1e6
        read, written, cached = self._sums
        return Totals(read, written, cached, guessed_usd=self._guessed_usd)

    def settled(self, result: dict[str, Any]) -> Totals:
        read, written, cached = map(max, _tokens(result.get("usage")), self._sums)
        usd, models = result.get("total_cost_usd"), result.get("modelUsage")
        if not (usd and is_amount(usd)):  # a crash zeroes it
            return Totals(read, written, cached, guessed_usd=self._guessed_usd)
        # Unlike `usage`, `modelUsage` covers all that the cost does, such as subagents.
        names = ("inputTokens", "cacheCreationInputTokens", "outputTokens")
        costed = sum(count(m, *names) for m in models.values()) if isinstance(models, dict) else 0
        unseen = max(costed - read - written, 0)
        # Even a version that carries its totals has saved none if it was killed.
        version = [int(part) for part in re.findall(r"\d{1,9}", self.version)]
        carried = version >= _CARRIES_SINCE and unseen > self._earlier.tokens / 2
        return Totals(
            read + unseen, written, cached, usd, usd_carried=carried, tokens_carried=carried
        )


def _tokens(usage: Any) -> _Tokens:
    return (
        count(usage, "input_tokens", "cache_creation_input_tokens"),
        count(usage, "output_tokens"),
        count(usage, "cache_read_input_tokens"),
    )
