import pytest

from nnrun.engine.backends.cpu import target


@pytest.fixture(params=target.TILES)
def tile(request, monkeypatch):
    """Compile for this CPU, but with each family's tile in turn."""
    forced = target.host()._replace(tile=target.TILES[request.param])
    monkeypatch.setattr(target, "host", lambda: forced)
    monkeypatch.setattr(target, "host_tile", lambda: forced.tile)
    return forced.tile
