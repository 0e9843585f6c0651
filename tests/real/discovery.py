"""Google's own descriptions of its APIs, as judges of requests and replies."""

import json
import re
from datetime import datetime
from functools import cache

from googleapiclient.discovery_cache import get_static_doc

APIS = {"bigquery": "v2", "dataproc": "v1", "dataflow": "v1b3"}
PYTHON_TYPES = {
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "array": (list,),
    "object": (dict,),
}
FORMATS = {
    "int64": r"-?\d+",
    "uint64": r"\d+",
    "int32": r"-?\d+",
    "uint32": r"\d+",
    "google-duration": r"\d+(\.\d+)?s",
}


@cache
def document(api):
    return Document(json.loads(get_static_doc(api, APIS[api])))


def method_of(call):
    """The document and the method that a call of the fake's was to."""
    for api in map(document, APIS):
        for method in api.methods:
            if api.matches(method, call):
                return api, method
    raise AssertionError(f"no method is {call.method} {call.path}")


def methods_in(resource):
    yield from resource.get("methods", {}).values()
    for child in resource.get("resources", {}).values():
        yield from methods_in(child)


class Document:
    def __init__(self, text):
        self._text = text
        self.methods = list(methods_in(text))

    def matches(self, method, call):
        def capture(match):
            return method["parameters"][match[1]].get("pattern", "[^/]+").strip("^$")

        pattern = "/" + self._text["servicePath"] + re.sub(r"\{\+?(\w+)\}", capture, method["path"])
        return method["httpMethod"] == call.method and re.fullmatch(pattern, call.path)

    def faults_in_request(self, method, call):
        known = self._text["parameters"] | method["parameters"]
        for name, values in call.query.items():
            parameter = known.get(name, {})
            if parameter.get("location") != "query":
                yield f"?{name} is no parameter"
            elif len(values) > 1 and not parameter.get("repeated"):
                yield f"?{name} is repeated"
            else:
                for value in values:
                    is_text = parameter["type"] == "string"
                    yield from self.faults(value if is_text else json.loads(value), parameter, name)
        for name, parameter in known.items():
            is_needed = parameter.get("required") and parameter["location"] == "query"
            if is_needed and name not in call.query:
                yield f"?{name} is missing"
        if "request" in method:
            yield from self.faults(call.body, method["request"], "body")
        elif call.body:
            yield "the method takes no body"
        if call.raw and not call.headers["content-type"].startswith("application/json"):
            yield "the body is not labelled as JSON"

    def faults(self, value, schema, where):
        schema = self._resolved(schema)
        if schema["type"] == "any":
            return
        if type(value) not in PYTHON_TYPES[schema["type"]]:
            yield f"{where} is {value!r}, and should be of type {schema['type']}"
        elif schema["type"] == "array":
            for item in value:
                yield from self.faults(item, schema["items"], f"{where}[]")
        elif schema["type"] == "object":
            for name, member in value.items():
                known = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
                if known:
                    yield from self.faults(member, known, f"{where}.{name}")
                else:
                    yield f"{where}.{name} is no field"
        elif value not in schema.get("enum", [value]):
            yield f"{where} cannot be {value!r}"
        elif schema.get("format") == "google-datetime":
            if not datetime.fromisoformat(value).tzinfo:
                yield f"{where} has no time zone"
        elif not re.fullmatch(FORMATS.get(schema.get("format"), "(?s).*"), str(value)):
            yield f"{where} is {value!r}, which is no {schema['format']}"

    def example(self, schema, within=()):
        """A value with every field that a request may set. A recursive type is entered once."""
        within = (*within, schema.get("$ref"))
        schema = self._resolved(schema)
        if schema["type"] == "array":
            return [self.example(schema["items"], within)]
        if "additionalProperties" in schema:
            return {"key": self.example(schema["additionalProperties"], within)}
        if schema["type"] == "object":
            return {
                name: self.example(field, within)
                for name, field in schema["properties"].items()
                if not is_output(field) and element_type(field) not in within
            }
        plain = {"boolean": True, "integer": 1, "number": 0.5}.get(schema["type"], "1")
        return schema.get("enum", [plain])[-1]

    def _resolved(self, schema):
        return self._text["schemas"][schema["$ref"]] if "$ref" in schema else schema


def element_type(field):
    return field.get("items", field.get("additionalProperties", field)).get("$ref", "")


def is_output(field):
    return field.get("readOnly") or re.match(r"(?i)\[?output.only", field.get("description", ""))
