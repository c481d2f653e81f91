"""Prints the JSON Schema of the protocol: python scripts/protocol_schema.py > docs/protocol.schema.json"""

import json

import msgspec

from codemeld.protocol.messages import MESSAGES, VERSION

parts = [
    (method, part)
    for method, message in MESSAGES.items()
    for part in ("params", "result")
    if getattr(message, part)
]
references, definitions = msgspec.json.schema_components(
    [getattr(MESSAGES[method], part) for method, part in parts]
)
methods = {method: {"sender": message.sender} for method, message in MESSAGES.items()}
for (method, part), reference in zip(parts, references, strict=True):
    methods[method][part] = reference

schema = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": f"codemeld protocol, version {VERSION}",
    "methods": methods,
    "$defs": definitions,
}
print(json.dumps(schema, indent=1))
