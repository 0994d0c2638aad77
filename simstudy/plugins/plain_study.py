"""A study with no item model: one function draws the data, and others analyse them."""

import pickle
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import cloudpickle
import numpy as np
from numpy.random import Generator

from simstudy.model.contract import Model
from simstudy.plugins.code import Call, Code, digests
from simstudy.plugins.returned import Returned, named_numbers
from simstudy.streams import fingerprint, stream

ANALYSIS_OFFERS = ("rng",)


@dataclass(frozen=True)
class NoModel(Model):
    name = "function"
    summary = "Whatever the user's functions make and estimate"

    @property
    def traits(self) -> tuple[str, ...]:
        return ()


@dataclass(frozen=True)
class PlainSample:
    pickled: bytes
    truth: Returned

    @property
    def data(self) -> Any:
        """A copy each time, since one analysis must not change what the next one sees."""
        return pickle.loads(self.pickled)

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.pickled)


@dataclass(frozen=True, eq=False)
class PlainCondition:
    generate: Call
    seed: int
    model: ClassVar = NoModel()
    # Sizes only guess at costs until some are measured.
    persons: ClassVar = 0
    items: ClassVar = 1
    group_names: ClassVar[tuple[str, ...]] = ()
    population: ClassVar = (np.zeros(1), np.ones(1), np.eye(1))

    @property
    def codes(self) -> tuple[Code, ...]:
        return (self.generate.code,)

    def content(self) -> dict[str, Any]:
        settings = dict(self.generate.settings)
        return settings | {"model": self.generate.code.name, "seed": self.seed} | digests(self.codes)

    @cached_property
    def key(self) -> str:
        return fingerprint([self._stream_key, digests(self.codes)])

    def stream(self, replication: int, purpose: str) -> Generator:
        return stream(self._stream_key, replication, purpose)

    @cached_property
    def _stream_key(self) -> str:
        return fingerprint([self.seed, self.generate.code.name, self.generate.changed_settings()])

    def draw(self, replication: int) -> PlainSample:
        rng = self.stream(replication, "data")
        data, truth, code = self.generate(rng, {}, rng), {}, self.generate.code
        if data is None:
            code.fail("must return the data, but returned nothing.")
        if isinstance(data, Mapping) and "truth" in data:
            truth = named_numbers(data["truth"], code, '{"x": x, "truth": {"mean": 0}}')
            data = {name: value for name, value in data.items() if name != "truth"}
        with code.blamed():
            return PlainSample(cloudpickle.dumps(data), truth)
