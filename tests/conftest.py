from contextlib import closing

import pytest

from support.fake_aws import FakeAws
from support.fake_custom import FakeCustom
from support.fake_google import FakeGoogle
from support.fake_kubernetes import FakeKubernetes
from support.product import EMR, REDSHIFT, Product
from support.subjects import DRIVERS, Service


@pytest.fixture
def moorage(tmp_path):
    product = Product(tmp_path)
    yield product
    product.close()


def serving(fake):
    with closing(fake):
        yield fake
    assert not fake.mistakes, fake.mistakes[0]


@pytest.fixture
def aws(moorage):
    fake = FakeAws()
    moorage.env |= fake.environment()
    yield from serving(fake)


@pytest.fixture
def google(moorage):
    fake = FakeGoogle()
    moorage.env |= fake.environment(moorage.folder)
    yield from serving(fake)


@pytest.fixture
def kubernetes(moorage):
    fake = FakeKubernetes()
    moorage.env |= fake.environment(moorage.folder)
    yield from serving(fake)


@pytest.fixture
def custom(moorage):
    yield from serving(FakeCustom())


@pytest.fixture
def service_named(request, moorage):
    return lambda name: Service(moorage, name, request.getfixturevalue(DRIVERS[name].vendor))


@pytest.fixture(params=DRIVERS)
def service(request, service_named):
    """Each driver whose service has a fake. Parametrize it indirectly to choose among them."""
    return service_named(request.param)


@pytest.fixture(params=[REDSHIFT, EMR], ids=["redshift", "emr"])
def remote(request):
    """The `uses` and `with` of a task, for tests of the core that need some remote driver."""
    return request.param


@pytest.fixture
def impatient(moorage):
    """A task's `connection`, for one that settles a doubt within a second or two."""
    moorage.write("home/config.yaml", "connections: {quick: {settle: 500ms, request_timeout: 1s}}")
    return "connection: quick"
