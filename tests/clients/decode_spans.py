"""Decodes OTLP requests, one in hex on each line of stdin, with the official packages. Prints their spans as JSON."""

import gzip
import json
import sys

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

NAMES = {name for name in vars(gen_ai_attributes).values() if isinstance(name, str)}


def plain(value):
    kind = value.WhichOneof("value")
    return [plain(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)


def attributes_of(holder):
    attributes = {pair.key: plain(pair.value) for pair in holder.attributes}
    assert len(attributes) == len(holder.attributes), "a key is repeated"
    assert all(name in NAMES for name in attributes if name.startswith("gen_ai.")), attributes
    if "gen_ai.operation.name" in attributes:
        gen_ai_attributes.GenAiOperationNameValues(attributes["gen_ai.operation.name"])
    return attributes


def described(span, resource):
    assert (len(span.trace_id), len(span.span_id)) == (16, 8)
    assert 0 < span.start_time_unix_nano <= span.end_time_unix_nano
    return {
        "name": span.name,
        "kind": Span.SpanKind.Name(span.kind),
        "trace": span.trace_id.hex(),
        "id": span.span_id.hex(),
        "parent": span.parent_span_id.hex(),
        "start": span.start_time_unix_nano,
        "end": span.end_time_unix_nano,
        "failed": span.status.code == Status.STATUS_CODE_ERROR,
        "message": span.status.message,
        "attributes": attributes_of(span),
        "resource": attributes_of(resource),
    }


spans = []
for line in sys.stdin:
    body = bytes.fromhex(line)
    body = gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body
    request = ExportTraceServiceRequest.FromString(body)
    request.DiscardUnknownFields()
    assert request.ByteSize() == len(body), "a field is not OTLP's"
    for group in request.resource_spans:
        spans += [described(span, group.resource) for scope in group.scope_spans for span in scope.spans]
json.dump(spans, sys.stdout)
