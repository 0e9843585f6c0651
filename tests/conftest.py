import pytest

from support.fake_aws import FakeAws
from support.product import EMR, REDSHIFT, Product


@pytest.fixture
def moorage(tmp_path):
    product = Product(tmp_path)
    yield product
    product.close()


@pytest.fixture
def aws(moorage):
    fake = FakeAws()
    moorage.env |= fake.environment()
    yield fake
    fake.close()


@pytest.fixture(params=[REDSHIFT, EMR], ids=["redshift", "emr"])
def remote(request):
    """The `uses` and `with` of a task, for each remote driver."""
    return request.param


@pytest.fixture
def impatient(moorage):
    """A task's `connection`, for one that settles a doubt within a second or two."""
    moorage.write("home/config.yaml", "connections: {quick: {settle: 500ms, request_timeout: 1s}}")
    return "connection: quick"
