"""The sizes of RNGD's memories and engines, from the vendor's book unless a comment says otherwise."""

from __future__ import annotations

import attrs

from rngd_jit.errors import ConstraintError

TICKS_PER_CYCLE = 2  # the card's profile counter against the 1 GHz schedule clock, as users measured it

CHIP_COUNTS = (1, 2, 4, 8)
PE_COUNTS = (1, 2, 4, 8)
SLICES_PER_PE = 64
PES_PER_CLUSTER = 4
SLICES_PER_CLUSTER = PES_PER_CLUSTER * SLICES_PER_PE
SLICES_PER_CHIP = max(PE_COUNTS) * SLICES_PER_PE

HBM_BYTES = 48 << 30
HBM_BLOCK_BYTES = 256
HBM_CHANNELS = 32
CHANNEL_QUEUE_REQUESTS = 64
CHANNEL_BYTES_PER_CYCLE = 48
PCIE_BYTES_PER_CYCLE = 30
DMA_PACKET_BYTES = 1024  # the largest that the vendor's compiler chooses

DM_BYTES = 512 << 10
DM_ADDRESSES = 4 << 20  # of a slice; pages of 32 KiB map them onto its bytes
RESIDENT_ALIGNMENT = 256  # of a tensor that stays in DM between launches; from the vendor's runtime
DM_BANKS = 16
DM_WORD_BYTES = 8  # one bank's width: the unit of every write to DM, and of everything that Sub moves
BANK_STARVATION_ACCESSES = 64  # so many in a row to one bank would lock DMA out until it times out
SLICES_PER_NETWORK = 32  # a data memory network, of which each DMA engine serves two
NETWORK_BYTES_PER_CYCLE = 128

TRF_BYTES = 64 << 10
LANE_COUNTS = (1, 2, 4, 8)
LANES = 8
ACCUMULATORS = 1024
ACCUMULATOR_COLUMNS = 32

VRF_BYTES = 8 << 10
VRF_BANKS = 2  # second-hand, from a reply on the vendor's forum
VRF_OPERANDS = 5  # in one pass; seen on a card (SOTA-PNU/furiosa-mlir)
STASH_BYTES = 1 << 10  # of the VRF, from later SDKs
UNZIP_GROUP_BYTES = 1 << 10  # from later SDKs
VECTOR_WIDTH = 8
NARROW_WIDTH = 4
REDUCE_SLOTS = 8
TAG_BITS = 4
IMMEDIATES = 3  # the guarded constants of one vector operation
TIME_FILTERS = 3  # of the valid count generator
TRANSPOSE_BUFFER_COLUMNS = 16  # each of the transpose engine's two buffers

FLIT_BYTES = 32
SEQUENCER_LOOPS = 8
SEQUENCER_STEPS = 65_536
TABLE_BYTES = 512  # assumed: the fetch adapter holds one table, of 256 bf16
BITMAP_BYTES = 8 << 10  # assumed: the switch holds one bitmap, with a bit for each two slices of a cluster
FETCH_BASE_BYTES = 8  # assumed: a slice holds one lifted base, for Main and Sub together
SPM_INDEX_BYTES = 4 << 10  # a PE's room for the index of an unscaled gather


@attrs.frozen(cache_hash=True)
class Topology:
    """The shape of a device. Its slices are numbered through, chip by chip and cluster by cluster."""

    chips: int = 1
    """1, 2, 4 or 8."""
    pes: int = 8
    """The processing elements of each chip: 1, 2, 4 or 8, of 64 slices each."""

    def __attrs_post_init__(self) -> None:
        for name, value, legal in (("chip", self.chips, CHIP_COUNTS), ("pe", self.pes, PE_COUNTS)):
            if type(value) is not int or value not in legal:
                raise ConstraintError(f"{name}={value!r} is no RNGD device: {name} is 1, 2, 4 or 8")

    @property
    def clusters_per_chip(self) -> int:
        """The size of a Cluster mapping: 2 with 8 PEs, and otherwise 1."""
        return max(1, self.pes // PES_PER_CLUSTER)

    @property
    def slices_per_cluster(self) -> int:
        """The size of a Slice mapping: 64, 128 or 256."""
        return min(self.pes, PES_PER_CLUSTER) * SLICES_PER_PE

    @property
    def slices_per_chip(self) -> int:
        """64 for each PE."""
        return self.pes * SLICES_PER_PE

    @property
    def clusters(self) -> int:
        """Over all chips."""
        return self.chips * self.clusters_per_chip

    @property
    def slices(self) -> int:
        """Over all chips."""
        return self.chips * self.slices_per_chip

    def __str__(self) -> str:
        return f"chip={self.chips}, pe={self.pes}"
