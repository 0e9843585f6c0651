import pytest

OUTSIDE_SETTINGS = ("PG", "KUBE", "GOOGLE_", "CLOUDSDK_", "BIGQUERY_")


@pytest.fixture
def moorage(moorage):
    """`sweep` and `connections test` try every vendor, so they must find none of the user's."""
    for name in list(moorage.env):
        if name.startswith(OUTSIDE_SETTINGS) or name.lower().endswith("_proxy"):
            del moorage.env[name]
    moorage.env |= {"NO_GCE_CHECK": "true", "GCE_METADATA_HOST": "127.0.0.1:1"}
    return moorage
