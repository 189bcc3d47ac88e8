"""Picks the examples that a fit learns from, by their digests, so that the order of rows has no say."""

from dataclasses import dataclass

import numpy as np

from propsage.arrays.digests import mix_bits
from propsage.graph import Graph
from propsage.sampling import Examples

_ROUNDS = 4  # of training examples. Only those of one round have their links hidden together
_MOST_REPEATS = 4
_EXAMPLES, _PARTS = range(100, 102)  # salts


@dataclass(frozen=True, kw_only=True)
class Draw:
    most: int  # examples
    validation: float  # their share
    seed: int

    def chances(self, digests: np.ndarray, salt: int) -> np.ndarray:
        """float64 from 0 to 1 for each uint64 digest, which depends on it, the seed and the salt alone."""
        bits = mix_bits(digests + np.random.SeedSequence([self.seed, salt]).generate_state(1, np.uint64))
        return (bits >> np.uint64(11)) / 2.0**53

    def of_examples(self, graph: Graph, examples: Examples, salt: int) -> np.ndarray:
        digests = graph.reader(examples.nodes).get("digest")[:, 0]
        return self.chances(digests + examples.times.astype(np.uint64), salt)

    def newest(self, graph: Graph, examples: Examples, most: int | None = None) -> np.ndarray:
        """The places of some examples, in order of time. The later one is, the likelier it is to be among them."""
        lateness = np.sort(examples.times).searchsorted(examples.times, "right")
        chances = self.of_examples(graph, examples, _EXAMPLES)
        places = np.argsort(chances / lateness)[: most or self.most]
        return places[np.lexsort((chances[places], examples.times[places]))]

    def rounds(self, graph: Graph, examples: Examples, *, repeated: bool = False) -> list[np.ndarray]:
        """The places of the validation examples, and then of several rounds of others, which may be `repeated`."""
        places = np.argsort(self.of_examples(graph, examples, _PARTS))[: self.most]
        held = max(1, round(self.validation * len(places)))
        repeats = min(_MOST_REPEATS, self.most // max(len(places), 1)) if repeated else 1
        return [places[:held], *np.array_split(places[held:], _ROUNDS) * max(repeats, 1)]
