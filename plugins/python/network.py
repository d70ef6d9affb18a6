"""Carries `http.client`, and so `urllib`, over wasi:http. The host judges each request, and speaks TLS."""

import errno
import http.client
import io
import urllib.request
from typing import Any

from componentize_py_types import Err, Ok
from wit_world.imports import outgoing_handler, streams
from wit_world.imports import types as wasi

# Headers about one connection, which are the host's to set.
HOP_BY_HOP = {
    "connection",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "transfer-encoding",
    "upgrade",
}
# The most that wasi:io takes in one blocking write.
WRITE_BYTES = 4096
READ_BYTES = 1 << 20


class Socket:
    """Stands in for a connection. It gathers one request, and sends it when the answer is asked for."""

    def __init__(self, connection: http.client.HTTPConnection) -> None:
        host = f"[{connection.host}]" if ":" in connection.host else connection.host.encode("idna").decode()
        self.authority = f"{host}:{connection.port}"
        self.is_secure = isinstance(connection, HTTPSConnection)
        self.timeout = connection.timeout if isinstance(connection.timeout, (int, float)) else None
        self.sent = io.BytesIO()

    def sendall(self, data: bytes) -> None:
        self.sent.write(data)

    def close(self) -> None:
        pass

    def makefile(self, mode: str) -> io.BytesIO:
        sent, self.sent = self.sent, io.BytesIO()
        sent.seek(0)
        method, path, _ = sent.readline().decode("latin-1").split(" ")
        headers = http.client.parse_headers(sent)
        body = _joined_chunks(sent) if headers["transfer-encoding"] == "chunked" else sent.read()
        fields = [(name, value.encode("latin-1")) for name, value in headers.items() if name.lower() not in HOP_BY_HOP]
        try:
            return _as_text(self._exchange(method, path, fields, body))
        except Err as error:
            raise _explained(error.value) from None

    def _exchange(self, method: str, path: str, fields: list[tuple[str, bytes]], body: bytes) -> Any:
        request = wasi.OutgoingRequest(wasi.Fields.from_list(fields))
        request.set_method(wasi.Method_Other(method))
        request.set_scheme(wasi.Scheme_Https() if self.is_secure else wasi.Scheme_Http())
        request.set_authority(self.authority)
        request.set_path_with_query(path)
        options = wasi.RequestOptions()
        options.set_first_byte_timeout(None if self.timeout is None else int(self.timeout * 1e9))
        upload = request.body()
        with outgoing_handler.handle(request, options) as pending:
            try:
                with upload.write() as stream:
                    for start in range(0, len(body), WRITE_BYTES):
                        stream.blocking_write_and_flush(body[start : start + WRITE_BYTES])
                wasi.OutgoingBody.finish(upload, None)
            except Err:
                pass  # The host stops reading a request that it refuses, and its answer says why.
            with pending.subscribe() as arrival:
                arrival.block()
            answer = pending.get().value
        if not isinstance(answer, Ok):
            raise answer
        return answer.value


class HTTPSConnection(http.client.HTTPConnection):
    default_port = http.client.HTTPS_PORT


class HTTPSHandler(urllib.request.AbstractHTTPHandler):
    def https_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(HTTPSConnection, request)

    https_request = urllib.request.AbstractHTTPHandler.do_request_


def install() -> None:
    """CPython leaves both classes out where it has no `ssl`."""
    http.client.HTTPConnection.connect = _connect  # type: ignore[method-assign]
    vars(http.client)["HTTPSConnection"] = HTTPSConnection
    vars(urllib.request)["HTTPSHandler"] = HTTPSHandler
    # The operator's `network.proxy` is the only one.
    urllib.request.getproxies = dict


def _connect(self: http.client.HTTPConnection) -> None:
    self.sock = Socket(self)


def _joined_chunks(sent: io.BytesIO) -> bytes:
    body = bytearray()
    while length := int(sent.readline(), 16):
        body += sent.read(length)
        sent.readline()
    return bytes(body)


def _as_text(response: Any) -> io.BytesIO:
    """The answer as a server would have sent it."""
    text = io.BytesIO()
    with response:
        status = response.status()
        text.write(f"HTTP/1.1 {status} {http.client.responses.get(status, '')}\r\n".encode())
        with response.headers() as headers:
            text.writelines(b"%s: %s\r\n" % (name.encode(), value) for name, value in headers.entries())
        text.write(b"\r\n")
        with response.consume() as body, body.stream() as stream:
            try:
                while True:
                    text.write(stream.blocking_read(READ_BYTES))
            except Err as end:
                if not isinstance(end.value, streams.StreamError_Closed):
                    raise
    text.seek(0)
    return text


def _explained(code: object) -> OSError:
    if isinstance(code, wasi.ErrorCode_HttpRequestDenied):
        return PermissionError(errno.EACCES, "the host refused the request")
    if isinstance(code, wasi.ErrorCode_HttpResponseTimeout):
        return TimeoutError("timed out")
    if isinstance(code, wasi.ErrorCode_InternalError):
        return ConnectionError(code.value)
    return OSError(f"the request cannot be sent: {code}")
