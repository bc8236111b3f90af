"""Hosts whose NVIDIA cards the tests' own NVML knows."""

import pytest

import hosts
import nvml_double
from hosts import MAY_SLEEP, nvidia


@pytest.fixture(scope="session")
def library(scratch):
    return nvml_double.build(scratch / "nvml-library")


@pytest.fixture
def nvml(gpufs, folder, library):
    double = nvml_double.Nvml(folder, library)
    gpufs.environment.update(double.environment)
    return double


@pytest.fixture
def show(on_host, folder, nvml):
    """show(cards) shows that host, whose NVIDIA cards NVML knows, and returns its folder."""

    def show_host(cards):
        host = hosts.write(folder, cards)
        nvml_double.list_capabilities(host)
        for card in cards:
            if isinstance(card, hosts.Nvidia):
                nvml.add_card(int(card.pci.split(":")[1], 16))
        on_host(host)
        return host

    return show_host


@pytest.fixture
def split_host(show, nvml):
    """The card on bus 1 has minor 1, and instances of 3, 1 and 1 slices. Bus 2's is whole."""
    host = show([nvidia(2), nvidia(1, drm=True, files=MAY_SLEEP)])
    for index, (gi, slices) in enumerate([(2, 3), (7, 1), (8, 1)]):
        nvml.add_instance(host, 1, minor=1, index=index, gi=gi, slices=slices)
    return host
