"""Kernels, devices and runs: everything between the host's arrays and the machine."""

from rngd_jit.runtime.arrays import DeviceArray
from rngd_jit.runtime.card import Device, Run
from rngd_jit.runtime.kernel import Kernel, device

__all__ = ["Device", "DeviceArray", "Kernel", "Run", "device"]
