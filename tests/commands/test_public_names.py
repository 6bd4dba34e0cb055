import pkgutil

import elpgv_dist as ed


def test_every_public_name_is_callable():
    assert all(callable(getattr(ed, name)) for name in ed.__all__)


def test_no_subpackage_hides_a_public_name():
    assert not {module.name for module in pkgutil.iter_modules(ed.__path__)} & set(ed.__all__)
