"""Files that earlier releases wrote. Add new ones for a new version, and never change or remove any."""

import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

import nnrun
from tests.stored.specimen import KEY, MATRIX, PASSWORD, RECIPE, assert_runs

HERE = Path(__file__).parent
PASSWORDS = {
    "v1.json": None,
    "v1-plain.nnr": None,
    "v1-password.nnr": PASSWORD,
    "v1-key.nnr": KEY,
    "v1-secret.nnr": None,
    "v1-secret-password.nnr": PASSWORD,
    "v1-secret-key.nnr": KEY,
}


@pytest.mark.parametrize(("name", "password"), PASSWORDS.items())
def test_it_opens_whole(name, password):
    model = nnrun.load(HERE / name, password=password)
    assert_runs(model)
    assert (model.name, model.recipe, model.labels) == ("specimen", RECIPE, ("a", "b"))
    assert (model.properties, model.is_tuned) == ({"licence": "none"}, True)
    assert (model.is_protected, model.is_secret) == (password is not None, "secret" in name)
    if not model.is_secret:
        assert list(model.stages) == ["preprocess", "main"]
        assert model.layers["hidden_dense"].type == "FullyConnected"
        assert model.weights["words"].tolist() == ["ja", "猫"]


@pytest.mark.parametrize("name", [name for name in PASSWORDS if name.endswith(".nnr")])
def test_a_reader_written_from_the_specification_finds_the_weights(name):
    """This follows docs/nnr-format.md, and uses none of nnrun's code."""
    data = (HERE / name).read_bytes()
    header, payload = data[:64], data[64:]
    magic, version, protection, secret, size, *costs, salt, prefix, chunk, crc = struct.unpack(
        "<8sHBBQIII16s8sII", header
    )
    assert (magic, version, secret, crc) == (b"\x89NNR\r\n\x1a\n", 1, "secret" in name, zlib.crc32(header[:60]))
    if protection == 1:
        argon2 = Argon2id(salt=salt, length=32, iterations=costs[0], memory_cost=costs[1], lanes=costs[2])
        key = argon2.derive(PASSWORD.encode())
    else:
        key = HKDF(SHA256(), 32, salt, b"nnr").derive(KEY if protection == 2 else b"nnrun: this model is run-only...")
    if protection:
        chunks = [payload[:16], *(payload[at : at + chunk + 16] for at in range(16, len(payload), chunk + 16))]
        payload = b"".join(AESGCM(key).decrypt(prefix + struct.pack("<I", n), x, header) for n, x in enumerate(chunks))
    assert len(payload) == size

    text_size, index_size, crc = struct.unpack_from("<QQI", payload)
    end = 20 + text_size + index_size
    assert zlib.crc32(payload[20:end]) == crc
    text, index = json.loads(payload[20 : 20 + text_size]), json.loads(payload[20 + text_size : end])
    [constant] = (x for x in text["stages"][1]["constants"] if x["name"] == "hidden_matrix")
    offset, length, crc = index[constant["key"]]
    tensor = payload[-(-end // 64) * 64 + offset :][:length]
    assert zlib.crc32(tensor) == crc
    assert np.array_equal(np.frombuffer(tensor, constant["stored_dtype"]).reshape(constant["shape"]), MATRIX)
