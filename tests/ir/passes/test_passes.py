"""Each pass alone, on statements written by hand."""

import itertools

import numpy as np
from hypothesis import assume, given, strategies as st

from autobit.core.layout import CACHE_LINE
from autobit.ir.builders import apply, contract, copy, fill, fold
from autobit.ir.passes.arena import plan_arena
from autobit.ir.passes.common_subexpressions import remove_common_subexpressions
from autobit.ir.passes.copy_forwarding import forward_copies
from autobit.ir.passes.dead_code import remove_dead_code
from autobit.ir.passes.fusion import fuse
from autobit.ir.passes.narrowing import narrow_to_what_is_read
from autobit.ir.scalar.expression import identity
from autobit.ir.statements import Buffer, Check, Number, Statement, temporary

FLOAT = np.dtype("float32")


def scratch(*shape):
    return temporary(shape or (4, 4), FLOAT)


def outside(*shape):
    return Buffer(scratch(*shape).layout, given=True).whole


def check(x):
    return Statement(Check(np.isnan, (FLOAT,), print), (x,), ())


def product(out, a, b):
    return contract(out, a.arranged([0, None, 1]), b.arranged([None, 1, 0]))


def row_sums(out, x):
    return fold(out, np.add, identity, [x], x.shape)


def group_sizes(*statements):
    return [len(group.statements) for group in fuse(statements)]


class TestDeadCode:
    def test_a_chain_that_nothing_reads_goes(self):
        x, a, b = outside(), scratch(), scratch()
        kept = [*copy(outside(), x)]
        assert remove_dead_code([*copy(a, x), *copy(b, a), *kept]) == kept

    def test_a_write_goes_only_if_all_of_it_is_overwritten(self):
        a = scratch()
        first, last = [*fill(a, 1)], [*copy(outside(), a)]
        whole, part = [*fill(a, 2)], [*fill(a.sliced(0, 0, 3), 2)]
        assert remove_dead_code(first + whole + last) == whole + last
        assert remove_dead_code(first + part + last) == first + part + last

    def test_a_write_goes_if_pieces_overwrite_it_before_any_read(self):
        a = scratch()
        first, last = [*fill(a, 1)], [*copy(outside(), a)]
        even, odd = ([*fill(a.sliced(1, n, 2, 2), 2)] for n in (0, 1))
        assert remove_dead_code(first + even + odd + last) == even + odd + last
        for middle in even + even, even + last + odd:
            assert remove_dead_code(first + middle + last) == first + middle + last

    def test_a_check_stays_with_what_it_reads(self):
        a = scratch()
        statements = [*copy(a, outside()), check(a)]
        assert remove_dead_code(statements) == statements


class TestCommonSubexpressions:
    def test_a_repeated_chain_is_computed_once(self):
        x, (a, b, c, d) = outside(), (scratch() for _ in range(4))
        chains = [apply(y, np.exp, [z]) for y, z in ((a, x), (b, a), (c, x), (d, c))]
        *kept, last = remove_common_subexpressions([*itertools.chain(*chains), *copy(outside(), d)])
        assert (len(kept), last.inputs) == (2, (b,))

    def test_not_across_a_write_to_the_operand(self):
        x = outside()
        statements = [*copy(scratch(), x), *fill(x, 0), *copy(scratch(), x)]
        assert remove_common_subexpressions(statements) == statements

    def test_not_if_a_result_is_written_again(self):
        x, a = outside(), scratch()
        statements = [*copy(a, x), *copy(scratch(), x), *fill(a, 0)]
        assert remove_common_subexpressions(statements) == statements

    def test_bits_strides_and_the_sign_of_zero_tell_statements_apart(self):
        x, zero = outside(), Number.of(0.0, FLOAT)
        pairs = [
            (x, Number.of(-0.0, FLOAT)),
            (x, zero),
            (x._replace(bits=1), zero),
            (x.arranged([1, 0]), zero),
        ]
        statements = [s for pair in pairs for s in apply(scratch(), np.add, pair)]
        assert remove_common_subexpressions(statements) == statements


class TestFusion:
    def test_a_chain_is_one_loop_even_through_a_reshape(self):
        a, b = scratch(16), scratch()
        chain = *copy(a, outside(16)), *copy(b, a.split(0, 4)), *copy(outside(), b)
        assert group_sizes(*chain) == [3]

    def test_readers_of_one_operand_share_a_pass(self):
        x = outside()
        assert group_sizes(*copy(outside(), x), *apply(outside(), np.exp, [x])) == [2]
        assert group_sizes(*copy(outside(), x), *copy(outside(), outside())) == [1, 1]

    def test_a_read_in_another_order_waits(self):
        a = scratch()
        assert group_sizes(*copy(a, outside()), *copy(outside(), a.arranged([1, 0]))) == [1, 1]

    def test_a_write_waits_for_reads_in_another_order(self):
        x = outside()
        assert group_sizes(*copy(outside(), x.arranged([1, 0])), *fill(x, 0)) == [1, 1]

    def test_writes_to_one_buffer_join_only_if_they_are_apart(self):
        x, a = scratch(4, 2), outside()
        first = *copy(x, outside(4, 2)), *copy(a.sliced(1, 0, 2), x)
        for start, sizes in (2, [3]), (1, [2, 1]):
            assert group_sizes(*first, *copy(a.sliced(1, start, 2), x)) == sizes

    def test_a_reduction_joins_its_operand_but_its_readers_wait(self):
        a, total = scratch(), scratch(4, 1)
        statements = (
            *copy(a, outside()),
            *row_sums(total, a),
            *apply(outside(), np.divide, [a, total]),
        )
        assert group_sizes(*statements) == [2, 1]

    def test_pointwise_ops_join_a_product_but_a_reduction_does_not(self):
        a, b = scratch(), scratch()
        layer = *product(a, outside(), outside()), *apply(b, np.add, [a, outside(4)])
        assert group_sizes(*layer, *row_sums(outside(4, 1), b)) == [2, 1]

    def test_a_write_to_a_factor_does_not_join_the_product(self):
        x, a = outside(), scratch()
        assert group_sizes(*product(a, x, outside()), *copy(x, a)) == [1, 1]

    def test_only_temporaries_are_written_ahead_of_a_check(self):
        a = scratch()
        start = *copy(a, outside()), check(outside())
        assert group_sizes(*start, *copy(scratch(), a)) == [2, 1]
        assert group_sizes(*start, *copy(outside(), a)) == [1, 1, 1]


class TestArena:
    @given(st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 15), st.integers(0, 4))))
    def test_no_two_live_buffers_overlap(self, lives):
        steps = {scratch(size).buffer: range(n, n + more + 1) for size, n, more in lives}
        uses = [[x for x, life in steps.items() if n in (life[0], life[-1])] for n in range(20)]
        offsets, size = plan_arena(uses)
        for n in range(20):
            live = sorted((offsets[x], x.layout.span) for x, life in steps.items() if n in life)
            for (start, span), (following, _) in itertools.pairwise([*live, (size, 0)]):
                assert start % CACHE_LINE == 0 and start + span <= following

    def test_a_chain_of_any_length_takes_two_places(self):
        chain = [outside().buffer, *(scratch().buffer for _ in range(50))]
        offsets, size = plan_arena(list(itertools.pairwise(chain)))
        assert (len(offsets), size) == (50, 2 * CACHE_LINE)


class TestNarrowing:
    def test_a_chain_computes_only_the_columns_that_are_read(self):
        a, b, first, second = outside(3, 5), outside(5, 8), scratch(3, 8), scratch(3, 8)
        reads = [
            *copy(outside(3, 2), second.sliced(1, 2, 2)),
            *copy(outside(3), second.at([1], [5]).arranged([0])),
        ]
        statements = [*product(first, a, b), *apply(second, np.exp, [first]), *reads]
        first, second, b = (x.sliced(1, 2, 4) for x in (first, second, b))
        expected = [*product(first, a, b), *apply(second, np.exp, [first]), *reads]
        assert narrow_to_what_is_read(statements) == expected

    def test_a_result_stays_whole_and_so_does_what_a_check_sees(self):
        result, a = outside(), scratch()
        statements = [*copy(result, outside()), *copy(a, outside()), check(a.sliced(0, 0, 1))]
        statements += copy(outside(1, 4), result.sliced(0, 0, 1))
        assert narrow_to_what_is_read(statements) == statements

    @given(st.integers(0, 23), st.lists(st.tuples(st.integers(1, 4), st.integers(-13, 13))))
    def test_any_view_finds_its_elements_written(self, start, steps):
        def elements(x):
            return set((x.offset + x.layout.offsets()).ravel().tolist())

        whole, shape = scratch(2, 3, 4), tuple(n for n, _ in steps[:3])
        view = whole._replace(
            offset=4 * start, shape=shape, strides=tuple(4 * s for _, s in steps[:3])
        )
        assume(elements(view) <= elements(whole))
        statements = [
            *copy(whole, outside(2, 3, 4)),
            *copy(Buffer(temporary(shape, FLOAT).layout, given=True).whole, view),
        ]
        _, (source,), (written,) = narrow_to_what_is_read(statements)[0]
        assert elements(view) <= elements(written) == elements(source)


class TestCopyForwarding:
    def test_a_temporary_is_computed_in_the_result_that_copies_it(self):
        x, a, result, other = outside(), scratch(), outside(), outside()
        statements = [*apply(a, np.exp, [x]), *copy(result, a), *apply(other, np.sin, [a])]
        expected = [*apply(result, np.exp, [x]), *apply(other, np.sin, [result])]
        assert forward_copies(statements, {result.buffer, other.buffer}) == expected

    def test_a_second_copy_stays(self):
        a, first, second = scratch(), outside(), outside()
        statements = [*fill(a, 1), *copy(first, a), *copy(second, a)]
        found = forward_copies(statements, {first.buffer, second.buffer})
        assert found == [*fill(first, 1), *copy(second, first)]

    def test_a_copy_stays_if_its_sides_may_differ(self):
        a, result = scratch(), outside()
        start, plain = [*fill(a, 1)], [*copy(result, a)]
        for rest in (
            [*plain, *fill(a, 2)],
            [*plain, *fill(result.sliced(0, 0, 1), 2)],
            [*copy(result, a.arranged([1, 0]))],
            [*copy(result, a._replace(bits=1))],
            [*copy(result.sliced(0, 0, 2), a.sliced(0, 0, 2))],
            [*copy(result, outside())],
            [*copy(outside(), a)],
        ):
            assert forward_copies(start + rest, {result.buffer}) == start + rest
