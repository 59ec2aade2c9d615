"""What the tests of `salver pull` ask of Python: KServe's initializer, and the libraries that its users use.

peer.py pull URI DIR [URI DIR]...    download with kserve-storage
peer.py azure URL KEY DIR            upload DIR as the container `models`, and print a signature for it
peer.py sign-blob KEY NAME           print a signature that may read that one blob of `models`
peer.py encrypt KEY DIR              encrypt each file ALG.ENC.FORM of DIR in place, FORM being compact or json
"""

import json
import os
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path


def pull(*pairs: str) -> None:
    from kserve_storage import Storage

    # KServe has no setting for another Azure endpoint.
    if emulator := os.environ.get("AZURE_SERVICE_URL"):
        parse = Storage._parse_azure_uri
        Storage._parse_azure_uri = lambda uri: (parse(uri)[0], emulator, *parse(uri)[2:])
    for uri, folder in zip(pairs[::2], pairs[1::2]):
        Storage.download(uri, folder)


def azure(url: str, key: str, folder: str) -> None:
    from azure.storage.blob import BlobServiceClient, generate_container_sas

    service = BlobServiceClient(url, credential=key)
    container = service.create_container("models")
    for path in Path(folder).rglob("*"):
        # Azure's own tools mark a folder with an empty blob.
        container.upload_blob(str(path.relative_to(folder)), path.read_bytes() if path.is_file() else b"")
    expiry = datetime.now(timezone.utc) + timedelta(hours=1)
    print(generate_container_sas(service.account_name, "models", key, permission="rl", expiry=expiry))


def sign_blob(key: str, name: str) -> None:
    from azure.storage.blob import generate_blob_sas

    expiry = datetime.now(timezone.utc) + timedelta(hours=1)
    print(generate_blob_sas("account", "models", name, account_key=key, permission="r", expiry=expiry))


def encrypt(key: str, folder: str) -> None:
    from jwcrypto import jwe, jwk

    for path in Path(folder).iterdir():
        alg, enc, form = path.name.split(".")[:3]
        aad = b"more" if form == "json" else None
        token = jwe.JWE(path.read_bytes(), json.dumps({"alg": alg, "enc": enc}), aad=aad)
        token.add_recipient(jwk.JWK(kty="oct", k=key))
        path.write_text(token.serialize(compact=form == "compact") + "\n")


if __name__ == "__main__":
    {"pull": pull, "azure": azure, "sign-blob": sign_blob, "encrypt": encrypt}[sys.argv[1]](*sys.argv[2:])
