"""An OpenID Connect provider: its two documents over TLS, and tokens that PyJWT signs."""

import json
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa


def certificate(folder, name, subject):
    """`subject` is such as DNS:localhost."""
    chain, key = Path(folder, f"{name}.crt"), Path(folder, f"{name}.key")
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName={subject}"
    subprocess.run([*command.split(), "-out", chain, "-keyout", key], check=True, capture_output=True)
    return chain, key


class Issuer:
    def __init__(self, folder, address):
        self.keys = {"RS256": rsa.generate_private_key(65537, 2048)}
        issuer = self

        class Documents(BaseHTTPRequestHandler):
            def log_message(self, *_):
                pass

            def do_GET(self):
                keys = [
                    jwt.get_algorithm_by_name(name).to_jwk(key.public_key(), as_dict=True) | {"kid": name}
                    for name, key in issuer.keys.items()
                ]
                keys.append({"kty": "oct", "kid": "HS256", "k": jwt.utils.base64url_encode(b"k" * 32).decode()})
                documents = {"/.well-known/openid-configuration": {"jwks_uri": f"{issuer.url}/k"}, "/k": {"keys": keys}}
                body = json.dumps(documents[self.path]).encode()
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

        chain, key = certificate(folder, "issuer", f"IP:{address}")
        server, tls = ThreadingHTTPServer((address, 0), Documents), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(chain, key)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.url = f"https://{address}:{server.server_port}"
        self.settings = {"url": self.url, "audience": "models", "certificateAuthority": chain.read_text()}

    def add_key(self):
        self.keys["ES256"] = ec.generate_private_key(ec.SECP256R1())

    def token(self, algorithm="RS256", key=None, **claims):
        usual = {"iss": self.url, "aud": "models", "sub": "u-1", "groups": ["ml"], "exp": int(time.time()) + 3600}
        claims = {name: value for name, value in (usual | claims).items() if value is not None}
        key = None if algorithm == "none" else key or self.keys[algorithm]
        return jwt.encode(claims, key, algorithm, {"kid": algorithm})
