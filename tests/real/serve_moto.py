"""moto's server, with its signature check given the request as it arrived.

Left alone, it hashes the headers or the query in place of an empty body, and decodes the query
first. It then refuses boto3's own GET and DELETE requests, as it would ours.
"""

import flask
from moto.iam.access_control import IAMRequestBase
from moto.server import main

create_request = IAMRequestBase._create_aws_request


def create_request_as_it_arrived(self):
    request = create_request(self)
    request.url = flask.request.environ["RAW_URI"]
    request.data = self._body
    return request


IAMRequestBase._create_aws_request = create_request_as_it_arrived
main()
