"""Runs `salver status` against a server that records requests, with each kind of kubeconfig."""

import base64
import contextlib
import json
import os
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from pathlib import Path
from typing import Optional
from urllib.parse import parse_qs

from rig import PATIENCE, Case, Message, free_port

DENIED = {"kind": "Status", "status": "Failure", "reason": "Forbidden", "message": "reached", "code": 403}


def jwt(expiry: int) -> str:
    return "e30." + base64.urlsafe_b64encode(json.dumps({"exp": expiry}).encode()).decode().rstrip("=") + ".sig"


class Tunnel(socketserver.BaseRequestHandler):
    """An HTTP or SOCKS5 proxy that leads to the test's API server, whichever host is asked for."""

    def handle(self) -> None:
        client, greeting = self.request, self.request.recv(4096)
        if greeting.startswith(b"\x05"):
            client.sendall(b"\x05\x00")
            self.server.seen.append(client.recv(4096))
            client.sendall(b"\x05\x00\x00\x01" + bytes(6))
        else:
            self.server.seen.append(greeting)
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(("127.0.0.1", self.server.target)) as server, contextlib.suppress(OSError):
            while data := (ready := select.select([client, server], [], [])[0][0]).recv(65536):
                (server if ready is client else client).sendall(data)


class Connection(Case):
    def setUp(self) -> None:
        self.home = Path(self.folder())
        self.tls = self.certificate("api")
        self.api = self.serve(lambda _: (403, DENIED), self.tls)

    def certificate(self, name: str) -> ssl.SSLContext:
        openssl = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt"
        names = "-addext", "subjectAltName=IP:127.0.0.1,DNS:api.test"
        subprocess.run([*openssl.split(), *names], cwd=self.home, check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.home / f"{name}.crt", self.home / f"{name}.key")
        return tls

    def proxy(self, tls: Optional[ssl.SSLContext] = None) -> tuple[str, list[bytes]]:
        proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel)
        proxy.daemon_threads, proxy.seen, proxy.target = True, [], self.api.port
        if tls:
            proxy.socket = tls.wrap_socket(proxy.socket, server_side=True)
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        self.addCleanup(proxy.server_close)
        self.addCleanup(proxy.shutdown)
        return f"127.0.0.1:{proxy.server_address[1]}", proxy.seen

    def configure(self, cluster: dict, user: Optional[dict] = None) -> None:
        cluster = {"server": self.api.url, "certificate-authority": str(self.home / "api.crt"), **cluster}
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user or {"token": "plain"}}],
        }
        (self.home / "config").write_text(json.dumps(config))

    def status(self, **variables: str) -> tuple[set[str], str]:
        """The credentials that reached the API server, and the command's error."""
        self.api.seen.clear()
        command, env = [os.environ["SALVER"], "status"], {"KUBECONFIG": str(self.home / "config"), **variables}
        error = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE).stderr
        return {message.headers["Authorization"] for message in self.api.seen}, error

    def assert_reaches(self, token: str = "plain", **variables: str) -> None:
        credentials, error = self.status(**variables)
        self.assertEqual(credentials, {f"Bearer {token}"}, error)

    def test_a_certificate_from_plain_openssl_is_trusted_when_it_is_the_named_one(self) -> None:
        for cluster in {}, {"tls-server-name": "api.test"}:
            self.configure(cluster)
            self.assert_reaches()
        self.certificate("other")
        for cluster in {"certificate-authority": str(self.home / "other.crt")}, {"tls-server-name": "other.test"}:
            self.configure(cluster)
            self.assertEqual(self.status()[0], set())

    def test_the_variables_name_a_proxy_for_other_machines(self) -> None:
        address, seen = self.proxy()
        self.configure({"server": "https://api.test:6443"})
        self.assert_reaches(HTTPS_PROXY=f"http://me:p%40ss@{address}")
        self.assertTrue(seen[0].startswith(b"CONNECT api.test:6443 ") and b"Basic bWU6cEBzcw==" in seen[0], seen)
        self.assert_reaches(https_proxy=address, NO_PROXY="other.test,10.0.0.0/8")
        self.configure({})
        self.assert_reaches(HTTPS_PROXY=f"http://127.0.0.1:{free_port()}")

    def test_a_proxy_url_always_applies(self) -> None:
        for scheme, tls in ("http", None), ("https", self.tls), ("socks5", None):
            address, seen = self.proxy(tls)
            self.configure({"server": "https://api.test", "proxy-url": f"{scheme}://{address}"})
            self.assert_reaches(NO_PROXY="*")
            self.assertIn(b"api.test", seen[0])
        self.configure({"proxy-url": f"http://me:SECRET@127.0.0.1:{free_port()}"})
        credentials, error = self.status()
        self.assertEqual(credentials, set())
        self.assertNotIn("SECRET", error)

    def test_an_expired_oidc_token_is_renewed_and_saved(self) -> None:
        fresh = jwt(32_000_000_000)

        def issue(message: Message) -> tuple:
            if message.path == "/.well-known/openid-configuration":
                return 200, {"token_endpoint": f"{issuer.url}/token"}
            expected = {"grant_type": ["refresh_token"], "refresh_token": ["first"], "client_id": ["kubectl"]}
            is_valid = parse_qs(message.body.decode()) == expected
            return (200, {"id_token": fresh, "refresh_token": "second"}) if is_valid else (400, {})

        issuer = self.serve(issue, self.certificate("issuer"))
        settings = {"idp-issuer-url": issuer.url, "idp-certificate-authority": str(self.home / "issuer.crt")}
        settings |= {"client-id": "kubectl", "id-token": jwt(1), "refresh-token": "first"}
        self.configure({}, {"auth-provider": {"name": "oidc", "config": settings}})
        for _ in range(2):
            self.assert_reaches(fresh)
        self.assertEqual(len(issuer.seen), 2)
        saved = json.loads((self.home / "config").read_text())["users"][0]["user"]["auth-provider"]["config"]
        self.assertEqual(saved, settings | {"id-token": fresh, "refresh-token": "second"})

        self.configure({}, {"auth-provider": {"name": "oidc", "config": settings | {"refresh-token": "SECRET"}}})
        error = self.status()[1]
        self.assertIn("OIDC", error)
        self.assertNotIn("SECRET", error)
