"""Kernels, devices and runs: everything between the host's arrays and the machine."""

from rngd_jit.runtime.arrays import DeviceArray
from rngd_jit.runtime.card import Device, Run
from rngd_jit.runtime.kernel import Kernel, device
from rngd_jit.runtime.resident import DmArray

__all__ = ["Device", "DeviceArray", "DmArray", "Kernel", "Run", "device"]
