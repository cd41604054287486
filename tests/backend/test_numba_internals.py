"""One test for each private part of Numba or llvmlite that nbgrad uses.

If one fails after an upgrade, mend the function of that name in _core/numba_internals.py.
"""

import ast
import ctypes
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest
from llvmlite import ir
from numba import extending, types

from nbgrad._backend.cpu.machine_code.compiler import address_of
from nbgrad._backend.cpu.machine_code.object_code import processor
from nbgrad._core import numba_internals as internals
from nbgrad._kernel.cpu import crossing
from nbgrad._kernel.frontend.interface.random_generators import addresses_of
from tests.support.loops.masked import LOOPS
from tests.support.modules import linked
from tests.support.paths import ROOT

WORD = ir.IntType(64)
SCALE = 3


def new_builder():
    function = ir.Function(ir.Module(), ir.FunctionType(WORD, [WORD]), "f")
    return ir.IRBuilder(function.append_basic_block())


def verified(builder):
    """The text of the module, as LLVM reads it."""
    builder.ret(WORD(0))
    module = llvm.parse_assembly(str(builder.module))
    module.verify()
    return str(module)


def output_of(program, **environment):
    command = [sys.executable, "-c", f"if True:\n{program}"]
    return subprocess.check_output(command, env=os.environ | environment, text=True).split()


def test_version_file():
    assert numba.__version__ in internals.version_file().read_text("utf-8")


def test_compiler_lock():
    held = []

    @extending.intrinsic
    def look(typing):
        held.append(internals.compiler_lock().is_locked())
        return types.int64(), lambda *_: WORD(0)

    numba.cfunc("int64()")(lambda: look())
    assert held and all(held) and not internals.compiler_lock().is_locked()


@pytest.mark.parametrize("raises", [False, True])
def test_optimised_module_and_object_code_of(raises, monkeypatch):
    signature, reports = types.int64(types.int64), []

    def emit(context, builder, args):
        if raises:
            with builder.if_then(builder.icmp_signed("<", args[0], WORD(0))):
                context.call_conv.return_user_exc(builder, ValueError, ("n is negative",))
        return builder.add(args[0], WORD(1))

    monkeypatch.setattr(sys, "unraisablehook", lambda report: reports.append(report.exc_type))
    function = linked(internals.optimised_module(signature, emit), signature)
    assert function(4) == 5
    function(-3)
    assert reports == [ValueError] * raises
    code, imports = internals.object_code_of(internals.optimised_module(signature, emit), "f")
    assert any(section.is_text() for section in llvm.ObjectFileRef.from_data(code).sections())
    helpers = [reached for name, reached in imports.items() if not name.startswith(("Py", "_Py"))]
    assert (helpers and all(helpers)) if raises else not any(helpers)


def test_numbas_engine():
    function = numba.cfunc("int64()")(lambda: 1)
    assert internals.numbas_engine().get_function_address(function.native_name) == function.address


def test_load_cpu_target():
    assert internals.load_cpu_target().resolve_value_type(abs).templates
    assert llvm.address_of_symbol("numba_unpickle")


def test_declare_variadic():
    def count(*args):
        raise NotImplementedError

    internals.declare_variadic(count, lambda *kinds: types.int64(*kinds))
    extending.lower_builtin(count, types.VarArg(types.Any))(lambda *call: WORD(len(call[-1])))
    assert numba.njit(lambda x: 10 * count(x) + count(x, 2.0, x))(1) == 13


def test_call_symbol():
    builder = new_builder()
    for _ in range(2):
        internals.call_symbol(builder, "labs", WORD, builder.function.args)
    text = verified(builder)
    assert (text.count("declare i64 @labs"), text.count("call i64 @labs")) == (1, 2)


def test_stack_slot_and_counted_loop():
    @extending.intrinsic
    def sum_below(typing, count):
        def emit(context, builder, signature, args):
            total = internals.stack_slot(builder, WORD(100))
            with internals.counted_loop(builder, args[0]) as loop:
                slot = internals.stack_slot(builder, loop.index)
                assert slot.parent is builder.function.entry_basic_block
                builder.store(builder.add(builder.load(total), builder.load(slot)), total)
            return builder.load(total)

        return types.int64(count), emit

    assert numba.njit(lambda n: sum_below(n))(5) == 110


def test_add_function_attribute():
    builder = new_builder()
    internals.add_function_attribute(builder, '"prefer-vector-width"="512"')
    assert '"prefer-vector-width"="512"' in verified(builder)


def test_distinct_metadata():
    builder = new_builder()
    for _ in range(2):
        load = builder.load(builder.alloca(WORD))
        load.set_metadata("llvm.access.group", internals.distinct_metadata(builder.module))
    assert verified(builder).count("distinct !{}") == 2


def test_hint_loop():
    builders = []

    @extending.intrinsic
    def hinted(typing):
        def emit(context, builder, signature, args):
            internals.hint_loop(builder, "first hint")
            internals.hint_loop(builder, "second hint")
            builders.append((builder, builder.block))

        return types.void(), emit

    @numba.cfunc("void(int64)")
    def loop(n):
        for _ in range(n):
            hinted()

    ((builder, block),) = builders
    blocks, jump = builder.function.blocks, block.terminator
    assert blocks.index(jump.operands[0]) < blocks.index(block), "the jump does not go back"
    hints = jump.metadata["llvm.loop"].operands[1:]
    assert [each.operands[0].string for each in hints] == ["first hint", "second hint"]


def test_is_numba_type_and_is_syntax_module():
    assert all(map(internals.is_numba_type, [numba.float32, numba.uint8, numba.boolean]))
    assert not any(map(internals.is_numba_type, [float, numba.float64[:], numba.njit]))
    for each in type(numba.float32), numba.prange:
        assert internals.is_syntax_module(each.__module__)
    assert not internals.is_syntax_module(numba.get_num_threads.__module__)


def scaled(x):
    return SCALE * x


def total(x, out):
    out[0] = x.sum()


def test_is_cpu_function_and_python_function():
    for decorated in numba.njit(scaled), numba.vectorize(scaled):
        assert internals.is_cpu_function(decorated)
        assert internals.python_function(decorated) is scaled
    assert not internals.is_cpu_function(scaled) and internals.python_function(scaled) is scaled


def test_decoration_of():
    given = {"error_model": "numpy", "inline": "always", "locals": {"x": types.float32}}
    options, signatures, is_ufunc = internals.decoration_of(numba.njit("f4(f4)", **given)(scaled))
    assert {key: options[key] for key in given} == given
    assert (signatures, is_ufunc) == ([types.float32(types.float32)], False)
    for lazy in numba.njit(scaled), numba.vectorize(scaled):
        lazy(1.0)
        assert internals.decoration_of(lazy).signatures == []
    assert internals.decoration_of(numba.jit(forceobj=True)(scaled)).options["forceobj"]


def test_ufunc_loop_types():
    ufunc = numba.vectorize(["f4(f4)"])(scaled)
    assert internals.decoration_of(ufunc)[1:] == ([types.float32(types.float32)], True)
    assert internals.ufunc_loop_types(ufunc, [types.float32]) == (types.float32,)
    assert internals.ufunc_loop_types(ufunc, [types.complex128]) is None


def test_core_dimensions():
    ufunc = numba.guvectorize("(m,n)->()")(total)
    assert internals.core_dimensions(ufunc) == [2, 0] and internals.python_function(ufunc) is total
    assert internals.core_dimensions(numba.vectorize(scaled)) is None


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "2.5.0", reason="Numba then has none")
def test_the_name_of_cross2d():
    from numba.np.extensions import cross2d

    assert f"{cross2d.__module__}.{cross2d.__qualname__}" == internals.CROSS_2D


def test_stencil_of():
    def function(a, b):
        return a[0] * b[0]

    made = numba.stencil(function, neighborhood=((-1, 2),), standard_indexing=("b",), cval=1.0)
    assert internals.stencil_of(made) == (function, ((-1, 2),), ("b",), 1.0)
    assert internals.stencil_of(function) is None


def test_frozen_globals(monkeypatch):
    function = numba.njit("i8(i8)")(scaled)
    monkeypatch.setitem(globals(), "SCALE", 4)
    assert dict(internals.frozen_globals(function)) == {"SCALE": 3}


def test_best_signature():
    signatures = [types.none(types.int64), types.none(types.float64)]
    assert internals.best_signature(signatures, [types.float32]) == signatures[1]
    assert internals.best_signature(signatures, [types.unicode_type]) is None


def test_registration_count_and_function_templates_and_overload_in():
    def function(x):
        raise NotImplementedError

    def chooser(x):
        return scaled

    before, options = internals.registration_count(), {"error_model": "numpy"}
    extending.overload(function, options, inline="always", prefer_literal=True)(chooser)
    assert internals.registration_count() > before
    found = {id(x): internals.overload_in(each) for x, each in internals.function_templates()}
    overload = found[id(function)]
    assert overload._replace(options=None) == (chooser, None, True, "", False)
    assert (overload.options["error_model"], overload.options["inline"]) == ("numpy", "always")
    assert None in found.values()


def test_for_the_cpu_and_templates_before_and_template_accepts():
    def function(x):
        raise NotImplementedError

    for target in "generic", "cuda", "cpu":
        extending.overload(function, target=target)(
            lambda x: scaled if isinstance(x, types.Float) else None
        )
    generic, cuda, cpu = (each for x, each in internals.function_templates() if x is function)
    assert internals.for_the_cpu([generic, cuda, cpu]) == [cpu, generic]
    assert internals.templates_before(generic, function) == [cpu]
    assert internals.template_accepts(cpu, [types.float64], {})
    assert not internals.template_accepts(cpu, [types.int64], {})


@pytest.mark.parametrize("kind", ["method", "attribute"])
def test_attribute_templates_and_attribute_template(kind):
    name = f"tripled_as_{kind}"
    getattr(extending, f"overload_{kind}")(types.Float, name)(lambda x: scaled)
    (template,) = internals.attribute_templates(name)
    assert internals.overload_in(template)[-2:] == (name, kind == "method")
    found = internals.attribute_template(types.float64, name)
    assert internals.overload_in(found) == internals.overload_in(template)
    assert internals.attribute_template(types.int64, name) is None


def test_is_simulator_and_pause_simulator_between_polls():
    program = """
        import inspect
        from nbgrad._core import numba_internals as internals
        from numba import cuda
        from numba.cuda.simulator.kernel import BlockManager, BlockThread
        internals.pause_simulator_between_polls()
        polling = inspect.getsource(BlockManager.run)
        print(internals.is_simulator(cuda), BlockThread.is_alive.__module__ == internals.__name__)
        print(".is_alive()" in polling, ".syncthreads_blocked" in polling)
    """
    assert output_of(program, NUMBA_ENABLE_CUDASIM="1") == ["True"] * 4
    assert not internals.is_simulator(SimpleNamespace(jit=numba.jit))


def test_is_out_of_device_memory_and_free_pending_device_memory():
    pytest.importorskip("numba_cuda")
    program = """
        from nbgrad._core import numba_internals as internals
        from numba.cuda.cudadrv import driver
        driver._logger = driver.make_logger()  # as loading the driver would
        context, freed = driver.Context(None, None), []
        context.deallocations.memory_capacity = 2**30
        def free(handle):
            freed.append(handle)
        context.deallocations.add_item(free, "block", 8)
        print(not freed)
        internals.free_pending_device_memory(context)
        print(freed == ["block"])
        codes = driver.binding.CUresult
        for code in codes.CUDA_ERROR_OUT_OF_MEMORY, codes.CUDA_ERROR_INVALID_VALUE:
            print(internals.is_out_of_device_memory(driver.CudaAPIError(code, "")))
    """
    assert output_of(program, NUMBA_ENABLE_CUDASIM="0") == ["True", "True", "True", "False"]


def test_the_module_does_not_import_numba():
    program = """
        import sys
        from nbgrad._core import numba_internals as internals
        print(internals.compiler_lock(), internals.registration_count())
        print(internals.version_file().is_file(), "numba" in sys.modules)
    """
    assert output_of(program) == ["None", "0", "True", "False"]


def test_typed_container_and_type_of_object_and_type_made_by_and_address_of_object():
    from numba import typed
    from numba.experimental import jitclass

    @jitclass([("k", types.float64)])
    class Point:
        def __init__(self):
            pass

    sorts = [internals.typed_container(each) for each in (typed.List, typed.Dict, list, Point, 1)]
    assert sorts == [list, dict, None, None, None]
    point, kind = Point(), internals.type_made_by(Point)
    assert internals.type_of_object(point) == kind and dict(kind.struct) == {"k": types.float64}
    assert not any(map(internals.type_of_object, (Point, typed.List(), [1])))
    assert internals.type_made_by(point) is None
    items, other = (typed.List.empty_list(types.int64) for _ in range(2))
    assert internals.type_of_object(items) == types.ListType(types.int64)
    again = numba.njit(lambda *given: given)(point, items)
    addresses = list(map(internals.address_of_object, (point, items, *again, Point(), other)))
    assert addresses[:2] == addresses[2:4] and len(set(addresses)) == 4


def test_call_catching_and_raise_object():
    @numba.njit
    def fails(a, b, c):
        if a:
            raise KeyError("with", b)

    again = numba.njit(lambda a: crossing.raise_at(crossing.raised_by(fails, a, a + 1, a)))
    again(0)
    with pytest.raises(KeyError, match="'with', 2"):
        again(1)


def test_borrowed_array_and_borrowed_generator():
    @numba.njit
    def read(address, words):
        array = crossing.array_at(address, np.float32, (2,), (8,), "A")
        return array[1], array.size, array.itemsize, crossing.generator_at(words).random()

    values, generator = np.float32([1, 2, 3]), np.random.default_rng(0)
    found = read(values.ctypes.data, tuple(addresses_of(generator)))
    assert found == (3, 2, 4, np.random.default_rng(0).random())


def test_only_reads():
    @numba.njit
    def move(a, b, unused):
        a[0] = b[0]

    move.compile(kinds := (types.float64[::1],) * 3)
    assert internals.only_reads(move, kinds, ["a", "b", "unused"]) == ["b", "unused"]


def test_type_of_global_and_resolve_call():
    @extending.intrinsic
    def smaller(typing, a, b):
        def emit(context, builder, signature, args):
            assert internals.type_of_global(np.int8).instance_type == types.int8
            kind, found = internals.resolve_call(np.minimum, signature.args)
            assert found.return_type == types.float64
            return context.get_function(kind, found)(builder, args)

        return types.float64(a, b), emit

    assert numba.njit(lambda a, b: smaller(a, b))(2.0, -1.5) == -1.5


def test_common_type():
    assert internals.common_type([types.float32, types.int64]) == types.float64
    assert internals.common_type([types.float32, types.CPointer(types.float32)]) is None


def test_resolve_intrinsic():
    def define(typing, x):
        return types.void(x), "emitter"

    plain, literal = [types.int64], [types.literal(3)]
    for prefers, wanted in ((False, plain), (True, literal)):
        function = extending.intrinsic(prefer_literal=prefers)(define)
        found = internals.resolve_intrinsic(function, plain, literal)
        assert found == (types.void(*wanted), "emitter")


def test_attribute():
    @extending.intrinsic
    def flipped(typing, z):
        def emit(context, builder, signature, args):
            other = internals.attribute(context, builder, args[0], z, "conjugate", True)
            value, kind = internals.attribute(context, builder, *other, "imag", False)
            assert kind == types.float64
            return value

        return types.float64(z), emit

    assert numba.njit(lambda z: flipped(z))(1 + 2j) == -2


def test_begin_helper_and_end_helper_and_call_helper():
    @extending.intrinsic
    def quotient(typing, a, b):
        def emit(context, builder, signature, args):
            inner, given = internals.begin_helper(builder, "divide", [WORD, WORD])
            internals.end_helper(inner, [context.get_function(divmod, pair)(inner, given)])
            result = context.get_value_type(pair.return_type)
            return internals.call_helper(builder, inner.function, [result], args)[0]

        pair = types.UniTuple(types.int64, 2)(a, b)
        return pair, emit

    function = numba.njit(lambda a, b: quotient(a, b))
    assert function(7, 2) == (3, 1)
    with pytest.raises(ZeroDivisionError):
        function(7, 0)


def test_return_from_caller_and_abandon_helper():
    @extending.intrinsic
    def leave(typing):
        def emit(context, builder, signature, args):
            unfinished, inner = (internals.begin_helper(builder, "f", [])[0] for _ in range(2))
            internals.abandon_helper(unfinished.function)
            internals.return_from_caller(inner)
            internals.call_helper(builder, inner.function, [], [])

        return types.void(), emit

    @numba.njit
    def count(x):
        x[0] += 1
        leave()
        x[0] += 1

    assert count(x := np.zeros(1)) is None and x[0] == 1


def test_copy_function_attributes():
    source, target = new_builder(), new_builder()
    internals.add_function_attribute(source, '"prefer-vector-width"="512"')
    internals.copy_function_attributes(source, target)
    assert '"prefer-vector-width"="512"' in verified(target)


def test_is_intrinsic():
    assert internals.is_intrinsic(crossing.array_at)
    assert not internals.is_intrinsic(numba.njit(lambda: 0))


def test_declare_untypable():
    class Refused:
        pass

    internals.declare_untypable(Refused, "use something else")
    with pytest.raises(TypeError, match="use something else"):
        numba.typeof(Refused())


def test_every_function_has_a_test():
    tested = {x for name in globals() for x in name.removeprefix("test_").split("_and_")}
    functions = dict(inspect.getmembers(internals, inspect.isfunction))
    own = {name for name, each in functions.items() if each.__module__ == internals.__name__}
    assert not {name for name in own if not name.startswith("_")} - tested


PUBLIC_MODULES = {"numba", "numba.types", "numba.extending", "llvmlite", "llvmlite.binding"}
PRIVATE_ATTRIBUTES = """
    _library _dispatcher _frozen _can_compile _overload_func _jit_options _inline _attr
    targetoptions objectmode type_annotation gufunc_builder find_ewise_function typing_context
    target_context deallocations MDValue
""".split()
PRIVATE_TEXT = r"\bnumba\.(core|np|misc|cpython|cuda\.\w|_)|\bcgutils\b|picklebuf|builder\.branch ="


def private_uses(source):
    modules = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules += [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            hidden = (x.name for x in node.names if re.match("_|(core|np|misc|cpython)$", x.name))
            modules += [node.module, *(f"{node.module}.{name}" for name in hidden)]
    yield from (
        x for x in modules if re.match(r"(numba|llvmlite)\.", x) and x not in PUBLIC_MODULES
    )
    yield from (match[0] for match in re.finditer(PRIVATE_TEXT, source))
    attributes = "|".join(PRIVATE_ATTRIBUTES)
    yield from re.findall(rf"""(?:(?<!self)\.|attr\(\w+, ")({attributes})\b""", source)


def test_no_other_module_uses_a_private_part():
    home = Path(internals.__file__)
    paths = set(home.parents[1].rglob("*.py")) - {home}
    assert not [(path, x) for path in paths for x in private_uses(path.read_text("utf-8"))]


@pytest.mark.parametrize(
    "line",
    [
        "from numba.typed.typedlist import List",
        "from numba import core",
        "import llvmlite.ir.values",
        "from numba.extending import _Intrinsic",
        "sys.modules.get('numba.core.registry')",
        "function._library.serialize()",
        'getattr(function, "_dispatcher", function)',
        "builder.branch = jump",
    ],
)
def test_the_search_sees_each_kind_of_use(line):
    assert list(private_uses(line))


SWAPS_SOME = """
import numpy as np
from numba import types
from nbgrad._backend.cpu.runtime.intrinsics import pointer
SIGNATURE = types.none(types.int64, types.int64, types.int64, types.int64)
def kernel(first, second, third, count):
    m, a, b = pointer(first, np.float64), pointer(second, np.float64), pointer(third, np.float64)
    for i in range(count):
        value = m[i]
        if value > 0:
            value = a[i]
            a[i] = 1.0
        b[i] = value
"""


def test_a_vectorised_load_stays_before_the_store_after_it():
    m, a, b = np.random.default_rng(0).normal(size=(3, 1003))
    expected = np.where(m > 0, a, m)
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(address_of(SWAPS_SOME))
    function(m.ctypes.data, a.ctypes.data, b.ctypes.data, len(m))
    np.testing.assert_array_equal(b, expected)


def is_wrong(function):
    m, a, b = np.random.default_rng(0).normal(size=(3, 1003))
    expected = np.where(m > 0, a, m)
    function(m, a, b)
    return not np.array_equal(b, expected)


@pytest.mark.parametrize("loop", LOOPS)
def test_reads_too_late(loop):
    """It says so exactly if the values are wrong, which depends on the processor and on LLVM."""
    function = numba.njit(loop)
    assert is_wrong(function) == internals.reads_too_late([function, None])


@pytest.mark.parametrize("settings", [{"NUMBA_OPT": "max"}, {"NUMBA_CPU_NAME": "haswell"}])
def test_moved_loads_are_found_under_other_settings(settings):
    if "NUMBA_CPU_NAME" in settings:
        if "+avx2" not in processor()[1].split(","):
            pytest.skip("this processor cannot run AVX2")
        settings = settings | {"NUMBA_CPU_FEATURES": "+avx2,+fma"}
    program = f"""import {__name__} as tests
tests.test_a_vectorised_load_stays_before_the_store_after_it()
for loop in tests.LOOPS:
    tests.test_reads_too_late(loop)
"""
    environment = os.environ | settings
    subprocess.run([sys.executable, "-c", program], env=environment, cwd=ROOT, check=True)
