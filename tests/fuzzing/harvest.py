"""A pytest plugin that keeps each small model that the tests load, as a seed for long runs."""

import pickle

import pytest

from nnrun.api.model import loading
from tests.fuzzing.seeds import HARVEST, MAX_WEIGHTS


@pytest.fixture(autouse=True, scope="session")
def harvest():
    found = dict.fromkeys(pickle.loads(HARVEST.read_bytes()) if HARVEST.exists() else ())
    read = loading.read

    def keep(source):
        network = read(source)
        if isinstance(source.weights, bytes | None) and len(source.data) + len(source.weights or b"") < MAX_WEIGHTS:
            found[source.data[:], source.weights] = None
        return network

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loading, "read", keep)
        yield
    HARVEST.write_bytes(pickle.dumps(list(found)))
