"""The .nnr byte layout and its encryption, as docs/nnr-format.md specifies them."""

from nnrun.container.file import Password, pack, unpack
from nnrun.container.header import MAGIC, Header, Protection
from nnrun.container.payload import Payload, checksum_of, lay_out

#: Of the JSON model text, which changes independently of the bytes around it.
TEXT_VERSION = 1
