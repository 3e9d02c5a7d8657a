"""The instructions of a tiled matrix product, which `gemm`, `gemv` and `quantised_linear` share."""

from rngd_jit import (
    ClipBinaryOpF32,
    ClipBinaryOpI32,
    Context,
    ContractTensor,
    DmTensor,
    DType,
    HbmTensor,
    InterSliceReduceOpF32,
    InterSliceReduceOpI32,
    LaneMode,
    Mapping,
    Padding,
    SwitchConfig,
    TrfTensor,
    axes,
    f32,
    i32,
    m,
    pad,
)
from rngd_jit.compiler.sketch import Rounds

from ._common import FLIT, LANES
from ._loops import nest
from ._product_plan import PACKET, SUM_BYTES, WORD, Plan, Problem
from ._tiling import power_of_two


class Product:
    """The mappings and passes of one product.

    `M`, `N` and `K` are the padded axes of the kernel's parameters. Inside, each is reshaped into the plan's
    factors with every cell live: the padding of `K` is zero, and that of `M` and `N` only reaches padding.
    """

    def __init__(self, problem: Problem, dtype: DType, plan: Plan) -> None:
        self.problem, self.dtype, self.plan = problem, dtype, plan
        self.sum_type = f32 if dtype.is_float else i32
        self.macs = problem.m * problem.n * problem.k
        rows, columns, depth = self.plan
        M, N, K = axes(M=problem.m, N=problem.n, K=problem.k)
        self.M, self.N, self.K = pad(M, rows.size), pad(N, columns.size), pad(K, depth.size, Padding.Zero)

        Mt, Mc, Mg, Mr, Row = axes(**dict(zip(("Mt", "Mc", "Mg", "Mr", "Row"), rows, strict=True)))
        Nt, Nc, Ng, Nr, Col = axes(**dict(zip(("Nt", "Nc", "Ng", "Nr", "Col"), columns, strict=True)))
        Kt, Kg, Depth = axes(Kt=depth.tiles, Kg=depth.groups, Depth=depth.length)
        self._tiles = Mt, Nt, Kt
        self._m, self._n, self._k = m[Mt, Mc, Mg, Row, Mr], m[Nt, Nc, Ng, Nr, Col], m[Kt, Kg, Depth]
        self._row, self._rows, self._depth, self.columns = Row, m[Row, Mr], Depth, Col

        self.cluster = pad(m[Mc, Nc], 2)
        Down, Across, self._parts = (pad(axis, power_of_two(axis.size)) for axis in (Mg, Ng, Kg))
        rings = m[Down, Across, pad(1, self.plan.idle)]
        self._loaders, self._workers = m[rings, Mr, self._parts], m[rings, Nr, self._parts]
        self.owners = m[rings, Nr, pad(1, self._parts.size)]
        """The slices that hold the sums, once the parts of `k` are reduced."""

    def operands(self) -> tuple[HbmTensor, HbmTensor]:
        """A new `a` and `b`, for a sketch."""
        b = m[self.K, self.N] if self.problem.transposes else m[self.N, self.K]
        return HbmTensor.new(self.dtype, m[self.M, self.K]), HbmTensor.new(self.dtype, b)

    def load_block(self, ctx: Context, b: HbmTensor, n: int, k: int) -> TrfTensor:
        _, Nt, Kt = self._tiles
        Col, Depth, transposes = self.columns, self._depth, self.problem.transposes
        tile = (
            b.reshape(m[self._k, self._n] if transposes else m[self._n, self._k])
            .tile(n, Nt, 1)
            .tile(k, Kt, 1)
        )
        block = tile.to_dm(
            ctx.tdma, self.cluster, self._workers, m[Depth, Col] if transposes else m[Col, Depth]
        )
        if transposes:
            block = self._transposed(ctx, block)
        Group, Lane = Col.split(min(Col.size, LANES))
        # Sub would leave Main free, but takes four times as long, and a full TRF keeps Main waiting anyway.
        return ctx.main.begin(block).fetch(m[Lane, Group], Depth).collect().to_trf(Lane)

    def _transposed(self, ctx: Context, block: DmTensor) -> DmTensor:
        """Sixteen columns at a time, which is the most that the engine fills and drains at once."""
        Col, (Words, Word) = self.columns, self._depth.split(WORD // self.problem.item)
        return (
            ctx.main.begin(block)
            .fetch(m[Col / 16, Words, Word, Col / 8 % 2], Col % 8)
            .collect()
            .transpose(m[Col / 16, Words, Col % 16], pad(Word, FLIT // self.problem.item))
            .commit_trim(Word)
            .commit(m[Col, self._depth])
        )

    def load_columns(self, ctx: Context, values: HbmTensor, n: int) -> DmTensor:
        """A value for each column of tile `n`, in the slices that own its sums."""
        tile = values.reshape(self._n).tile(n, self._tiles[1], 1)
        return tile.to_dm(ctx.tdma, self.cluster, self.owners, self.columns)

    def contract(self, ctx: Context, a: HbmTensor, block: TrfTensor, row: int, k: int) -> ContractTensor:
        """Each slice's sums over its own part of `k`, for one tile of rows."""
        Mt, _, Kt = self._tiles
        tile = a.reshape(m[self._m, self._k]).tile(row, Mt, 1).tile(k, Kt, 1)
        rows = tile.to_dm(ctx.tdma, self.cluster, self._loaders, m[self._row, self._depth])
        fetched = ctx.main.begin(rows).fetch(self._row, self._depth)
        ring = self.plan.n.ring
        config = SwitchConfig.Broadcast1(ring, self._parts.size) if ring > 1 else SwitchConfig.Forwarding
        Packets, Packet = self._depth.split(PACKET // self.problem.item)
        Group, _ = self.columns.split(min(self.columns.size, LANES))
        return (
            fetched.switch(config, self._workers)
            .collect()
            .contract_outer(block, m[self._rows, Packets, Group], Packet)
            .contract_packet(m[1])
            .contract_time(m[self._rows, Group])
            .contract_lane(LaneMode.Interleaved)
        )

    def result_tile(self, result: HbmTensor, row: int, n: int) -> HbmTensor:
        Mt, Nt, _ = self._tiles
        return result.reshape(m[self._m, self._n]).tile(row, Mt, 1).tile(n, Nt, 1)

    def loops(self, ctx: Context, sampled: Rounds | None) -> list[Rounds]:
        """What counts the tiles of `n`, `k` and `m`, in a sketch or else in the kernel itself."""
        rows, columns, depth = self.plan
        return [sampled] * 3 if sampled else nest(ctx, columns.tiles, depth.tiles, rows.tiles, peeled=1)

    def multiply(
        self, ctx: Context, a: HbmTensor, b: HbmTensor, layout: Mapping, rounds: Rounds | None = None
    ) -> HbmTensor:
        """The whole product, as a new tensor with `layout`. The scheduler overlaps one tile with the next."""
        result = HbmTensor.new(self.sum_type, layout)
        columns, depths, rows = self.loops(ctx, rounds)
        for n in columns(self.plan.n.tiles):
            for k in depths(self.plan.k.tiles):
                block = self.load_block(ctx, b, n, k)
                for row in rows(self.plan.m.tiles):
                    sums = self._totals(self.contract(ctx, a, block, row, k))
                    target = self.result_tile(result, row, n)
                    if not isinstance(k, int) or k:
                        earlier = target.to_dm(ctx.tdma, self.cluster, self.owners, sums.element)
                        sums = self._added(ctx, sums, earlier)
                    sums.to_hbm_view(ctx.tdma, target)
        return result

    def _totals(self, partial: ContractTensor) -> DmTensor:
        add = InterSliceReduceOpF32.Add if self.sum_type.is_float else InterSliceReduceOpI32.Add
        sums = (
            partial.vector_init().vector_inter_slice_reduce(add, self.owners).vector_final()
            if self.plan.k.groups > 1
            else partial
        )
        if self.columns.size > 1:
            return sums.commit_trim().commit()
        # One lane fills half a word, so two rows' sums are put side by side.
        Pairs, Pair = self._rows.split(WORD // SUM_BYTES)
        return sums.transpose(Pairs, pad(Pair, LANES)).commit_trim(Pair).commit()

    def _added(self, ctx: Context, sums: DmTensor, earlier: DmTensor) -> DmTensor:
        (Both,) = axes(Both=2)
        Steps, Flit = sums.element.split(min(LANES, sums.element.size & -sums.element.size))
        add = ClipBinaryOpF32.Add if self.sum_type.is_float else ClipBinaryOpI32.AddFxp
        return (
            ctx.main.begin_interleaved(sums, earlier, Both)
            .fetch(m[Steps, Both], Flit)
            .collect()
            .vector_init()
            .vector_intra_slice_unzip(Both)
            .vector_clip_zip(add)
            .vector_final()
            .commit_trim()
            .commit()
        )
