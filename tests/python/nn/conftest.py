"""What several of the layers' test files use."""

import pytest


@pytest.fixture
def mesh(device, tmp_path, monkeypatch):
    """Of this process alone."""
    torch = pytest.importorskip("torch")
    for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        monkeypatch.setenv(name, "lo")
    backend = "nccl" if device.type == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, f"file://{tmp_path}/store", rank=0, world_size=1)
    yield torch.distributed.device_mesh.init_device_mesh(device.type, (1,))
    torch.distributed.destroy_process_group()


@pytest.fixture
def always_pays(monkeypatch):
    """optimize() then takes small layers and calls to FP8."""
    monkeypatch.setattr("kukri.nn._fp8.choice.BREAK_EVEN", 4)
