"""Reads the names that a certificate is valid for."""

from __future__ import annotations

import ipaddress
import ssl
from collections.abc import Iterator

# The identifier of the extension, 2.5.29.17, in DER.
_SUBJECT_ALT_NAME = bytes.fromhex("0603551d11")
_OCTET_STRING, _DNS_NAME, _IP_ADDRESS = 0x04, 0x82, 0x87


def names(pem: str) -> list[str]:
    """Its host names and addresses."""
    extension = ssl.PEM_cert_to_DER_cert(pem).partition(_SUBJECT_ALT_NAME)[2]
    wrapped = next(content for tag, content in _elements(extension) if tag == _OCTET_STRING)
    [(_, sequence)] = _elements(wrapped)
    return [
        content.decode() if tag == _DNS_NAME else str(ipaddress.ip_address(content))
        for tag, content in _elements(sequence)
        if tag in (_DNS_NAME, _IP_ADDRESS)
    ]


def _elements(der: bytes) -> Iterator[tuple[int, bytes]]:
    while der:
        tag, length, start = der[0], der[1], 2
        if length & 0x80:
            start += length & 0x7F
            length = int.from_bytes(der[2:start], "big")
        yield tag, der[start : start + length]
        der = der[start + length :]
