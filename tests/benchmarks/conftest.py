import pytest

from tests.benchmarks import images


@pytest.fixture(scope="session")
def maven_rootfs(tmp_path_factory):
    """The folder, and the id of the later commit in it."""
    root = tmp_path_factory.mktemp("maven") / "rootfs"
    return root, images.maven_rootfs(root)
