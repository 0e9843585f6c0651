"""botocore's models of the AWS services, as judges of requests."""

import json
import re
from functools import cache
from urllib.parse import parse_qs, unquote, urlsplit

import botocore.session
from botocore.validate import ParamValidator


@cache
def service_model(signing_name):
    name = {"elasticmapreduce": "emr"}.get(signing_name, signing_name)
    return botocore.session.get_session().get_service_model(name)


def read_request(method, path, headers, body):
    """The operation that botocore's model says this is, and its parameters."""
    signed = re.search(r"Credential=[^/]+/[^/]+/[^/]+/([^/]+)/", headers["Authorization"])
    model = service_model(signed[1])
    assert signed[1] == model.signing_name
    if model.protocol == "query":
        return read_form(model, headers, body)
    parameters = json.loads(body or "{}")
    if target := headers.get("X-Amz-Target"):
        prefix, name = target.split(".")
        assert prefix == model.metadata["targetPrefix"]
        assert headers["Content-Type"] == f"application/x-amz-json-{model.metadata['jsonVersion']}"
        return model.operation_model(name), parameters
    url = urlsplit(path)
    for operation in map(model.operation_model, model.operation_names):
        pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", operation.http["requestUri"])
        if operation.http["method"] == method and (match := re.fullmatch(pattern, url.path)):
            shape = operation.input_shape
            assert all("location" not in shape.members[name].serialization for name in parameters)
            in_path = {name: unquote(value) for name, value in match.groupdict().items()}
            return operation, (
                parameters
                | read_located(shape, "querystring", parse_qs(url.query))
                | read_located(shape, "uri", {name: [part] for name, part in in_path.items()})
            )
    raise AssertionError(f"no operation is {method} {path}")


def read_form(model, headers, body):
    assert headers["Content-Type"].startswith("application/x-www-form-urlencoded")
    form = parse_qs(body.decode())
    assert form.pop("Version") == [model.api_version]
    operation = model.operation_model(*form.pop("Action"))
    members = operation.input_shape.members
    return operation, {name: read_texts(members[name], texts) for name, texts in form.items()}


def read_located(shape, location, given):
    """Outside the body, a member may go by another name."""
    names = {
        member.serialization["name"]: name
        for name, member in shape.members.items()
        if member.serialization.get("location") == location
    }
    return {names[key]: read_texts(shape.members[names[key]], given[key]) for key in given}


def read_texts(shape, texts):
    if shape.type_name == "list":
        return texts
    (text,) = texts
    return int(text) if shape.type_name == "integer" else text


def check_request(operation, parameters):
    report = ParamValidator().validate(parameters, operation.input_shape)
    assert not report.has_errors(), report.generate_report()
    check_limits(parameters, operation.input_shape, operation.name)


def check_limits(value, shape, where):
    """botocore leaves patterns, upper limits and enums to the service."""
    facts = shape.metadata
    if "max" in facts:
        assert (len(value) if hasattr(value, "__len__") else value) <= facts["max"], where
    if shape.type_name == "structure":
        for name, member in value.items():
            check_limits(member, shape.members[name], f"{where}.{name}")
    elif shape.type_name == "list":
        for item in value:
            check_limits(item, shape.member, where)
    elif shape.type_name == "map":
        for key, item in value.items():
            check_limits(key, shape.key, where)
            check_limits(item, shape.value, f"{where}.{key}")
    elif shape.type_name == "string":
        assert value in facts.get("enum", [value]), f"{where}: {value}"
        pattern = facts.get("pattern", "(?s).*")
        # Some are written for UTF-16, where a pair of surrogates stands for one character.
        pattern = pattern.replace(r"\uD800\uDC00-\uDBFF\uDFFF", r"\U00010000-\U0010FFFF")
        # moto makes ids of its own form, and Python has no Unicode classes in its patterns.
        if not where.endswith(("Id", "Ids", ".id")) and r"\p{" not in pattern:
            assert re.fullmatch(pattern, value), f"{where}: {value}"


def example(shape, depth=0):
    """A value with every field of the shape."""
    if shape.type_name == "structure":
        members = shape.members.items() if depth < 6 else []
        return {name: example(member, depth + 1) for name, member in members}
    if shape.type_name == "list":
        return [example(shape.member, depth)]
    if shape.type_name == "map":
        return {"key": example(shape.value, depth)}
    return True if shape.type_name == "boolean" else shape.metadata.get("enum", [1])[0]
