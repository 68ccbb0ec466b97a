import os
import threading
import unicodedata
import zlib

import numpy as np
import pytest

import nnrun
from nnrun.container import Header, cipher
from nnrun.graph.errors import ModelError, PasswordError, UnsupportedError
from tests.stored.specimen import KEY, MATRIX, PASSWORD, assert_runs, specimen
from tests.support import model_of, noise


@pytest.fixture(autouse=True)
def cheap_and_small(monkeypatch):
    monkeypatch.setattr(cipher, "ARGON2_COSTS", {"passes": 1, "memory_kib": 8, "lanes": 1})
    monkeypatch.setattr(cipher, "CHUNK_SIZE", 1024)


def packed(**options):
    return specimen().export("nnr", **options)["model.nnr"]


def with_header(data, **changes):
    return bytes(Header.parse(data, "")._replace(**changes)) + data[64:]


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


def test_the_same_model_gives_the_same_bytes():
    assert packed() == packed() == nnrun.load(packed()).export("nnr")["model.nnr"]


@pytest.mark.parametrize("options", [{"password": PASSWORD}, {"password": KEY}, {"secret": True}])
def test_protection_is_fresh_each_time_and_hides_graph_and_weights(options):
    a, b = packed(**options), packed(**options)
    headers = Header.parse(a, ""), Header.parse(b, "")
    assert headers[0].salt != headers[1].salt and headers[0].nonce_prefix != headers[1].nonce_prefix
    for telltale in (b"hidden", b"MatMul", MATRIX.astype(np.float16).tobytes()[:16]):
        assert telltale in packed() and telltale not in a
    assert_runs(nnrun.load(b, password=options.get("password")))


def test_weights_are_aligned_views_of_the_file(tmp_path):
    weights = [noise(67), noise(3, 67)]
    model_of(lambda g, x: g.Add(g.Add(x, weights[0]), weights[1]), x=noise(67)).save(tmp_path / "m.nnr")
    model = nnrun.load(tmp_path / "m.nnr")
    assert model.is_lazy and not nnrun.load(tmp_path / "m.nnr", lazy=False).is_lazy
    for array, expected in zip(model.weights.values(), weights, strict=True):
        assert array.ctypes.data % 64 == 0 and not array.flags.owndata and np.array_equal(array, expected)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_it_goes_through_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=lambda: specimen().save(pipe, format="nnr"))
    writer.start()
    assert_runs(nnrun.load(pipe))
    writer.join()


def test_damaged_weights_are_found_when_they_are_first_read():
    model = nnrun.load(flipped(packed(), len(packed()) - 1))
    assert "hidden_dense" in model.layers
    with pytest.raises(ModelError, match="'hidden_matrix' do not match their checksum"):
        assert_runs(model)


def test_a_change_to_the_header_text_or_index_is_found_at_once():
    data = packed()
    for position in [*range(84), *range(84, data.index(b"]}", data.rindex(b"hidden_matrix")), 37)]:
        with pytest.raises(nnrun.Error):
            nnrun.load(flipped(data, position))


@pytest.mark.parametrize("options", [{"password": KEY}, {"secret": True}])
def test_every_changed_byte_of_a_protected_file_is_refused(options):
    data = packed(**options)
    for position in range(len(data)):
        with pytest.raises(nnrun.Error):
            nnrun.load(flipped(data, position), password=KEY)


@pytest.mark.parametrize("password", [None, KEY])
def test_a_file_of_the_wrong_length_is_refused(password):
    data = packed(password=password)
    for length in [*range(1, 100), *range(100, len(data), 101), len(data) - 1]:
        with pytest.raises(ModelError, match=f"cut off: it has {length:,} bytes"):
            nnrun.load(data[:length], password=password)
    with pytest.raises(ModelError, match="2 bytes follow its end"):
        nnrun.load(data + b"\r\n", password=password)


def test_chunks_cannot_be_reordered_dropped_or_borrowed():
    data, other, size = packed(password=KEY), packed(password=KEY), 1024 + 16
    first, second, third = 80, 80 + size, 80 + 2 * size
    swapped = data[:first] + data[second:third] + data[first:second] + data[third:]
    shortened = with_header(data[:third], payload_size=2048)
    for forged in (swapped, shortened, data[:second] + other[second:]):
        with pytest.raises(nnrun.Error, match=r"were changed|does not open"):
            nnrun.load(forged, password=KEY)


def test_the_secret_flag_cannot_just_be_cleared():
    with pytest.raises(ModelError, match="header was changed"):
        nnrun.load(with_header(packed(secret=True), secret=False))


@pytest.mark.parametrize(
    ("protection", "given", "message"),
    [
        (PASSWORD, None, "is protected by a password"),
        (PASSWORD, KEY, "is protected by a password"),
        (PASSWORD, PASSWORD.upper(), "does not open with this password"),
        (KEY, PASSWORD, "needs a raw key"),
        (KEY, KEY[::-1], "does not open with this key"),
    ],
)
def test_a_wrong_password_is_told_from_damage(protection, given, message):
    with pytest.raises(PasswordError, match=message):
        nnrun.load(packed(password=protection), password=given)


@pytest.mark.parametrize("password", ["", b"", b"too short"])
def test_a_password_that_protects_nothing_is_refused(password, tmp_path):
    with pytest.raises(PasswordError):
        specimen().save(tmp_path / "m.nnr", password=password)
    assert not list(tmp_path.iterdir())


def test_an_accent_counts_the_same_however_it_was_typed():
    assert_runs(nnrun.load(packed(password=PASSWORD), password=unicodedata.normalize("NFD", PASSWORD)))


@pytest.mark.parametrize(
    "costs", [{"memory_kib": 2**32 - 1}, {"passes": 2**32 - 1}, {"passes": 0}, {"lanes": 2**24}, {"chunk_size": 0}]
)
def test_a_file_cannot_ask_for_any_amount_of_work(costs):
    with pytest.raises(nnrun.Error, match=r"the limit is|damaged"):
        nnrun.load(with_header(packed(password=PASSWORD), **costs), password=PASSWORD)


def test_a_newer_version_asks_for_an_upgrade():
    front = packed()[:8] + b"\2\0" + packed()[10:60]
    with pytest.raises(UnsupportedError, match=r"version 2 .* Upgrade"):
        nnrun.load(front + zlib.crc32(front).to_bytes(4, "little"))
