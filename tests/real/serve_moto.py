"""moto's server, with its signature check given the request as it arrived.

Left alone, it hashes the headers or the query in place of an empty body, and decodes the query
first. It then refuses boto3's own GET and DELETE requests, as it would ours.
"""

import flask
from moto.iam.access_control import IAMRequestBase
from moto.server import main

create_request = IAMRequestBase._create_aws_request
load_form = flask.Request._load_form_data


def create_request_as_it_arrived(self):
    request = create_request(self)
    request.url = flask.request.environ["RAW_URI"]
    request.data = flask.request.environ["RAW_BODY"]
    return request


def load_form_and_keep_the_body(self):
    self.environ.setdefault("RAW_BODY", self.get_data())
    load_form(self)


flask.Request._load_form_data = load_form_and_keep_the_body
IAMRequestBase._create_aws_request = create_request_as_it_arrived
main()
