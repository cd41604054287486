"""Every use of a part of Numba or llvmlite that their manuals do not describe.

The rest of nbgrad keeps to `numba`, `numba.types`, `numba.extending` with the objects that it
passes to an extension, and llvmlite's builder and binding. Each function here has a test, which
fails if an upgrade changes what it relies on. Importing this module imports neither library.
"""

from __future__ import annotations

import copy
import ctypes
import functools
import importlib.util
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .moved_loads import has_late_load, merged_loads

# Compiling and linking

_HELPERS = ("numba_", "NRT_")  # how the names of Numba's own C functions begin
ENTRY, _REPORTER = "nbgrad_kernel", "nbgrad_report"
_LIGHT_ROUND = False, 0  # whether Numba's first passes vectorise, and their level, by default


def version_file() -> Path:
    """The file that states Numba's version, found without importing Numba."""
    numba = importlib.util.find_spec("numba")
    assert numba and numba.origin, "nbgrad needs numba"
    return Path(numba.origin).with_name("_version.py")


def compiler_lock() -> Any:
    """The lock that Numba holds while it compiles, or None if Numba has not been imported."""
    return getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)


def _load_numbers() -> Any:
    """Make Numba register its operations on numbers and tuples. Return its target context.

    All its other operations take half a second to load, and few kernels need them.
    """
    from numba.core.imputils import builtin_registry
    from numba.core.registry import cpu_target
    from numba.core.typing import templates
    from numba.cpython import builtins, numbers, tupleobj  # noqa: F401

    cpu_target.target_context.install_registry(builtin_registry)
    typing, registry = cpu_target.typing_context, templates.builtin_registry
    loader = typing._registries.setdefault(registry, templates.RegistryLoader(registry))
    # The templates of attributes would load everything, so they wait for `load_cpu_target`.
    loader.new_registrations = lambda kind: (
        () if kind == "attributes" else type(loader).new_registrations(loader, kind)
    )
    try:
        typing.install_registry(registry)
    finally:
        del loader.new_registrations
    return cpu_target.target_context


def _c_function(module: Any, name: str, result: Any, kinds: Sequence[Any]) -> Any:
    from llvmlite import ir

    function = ir.Function(module, ir.FunctionType(result, kinds), name)
    return ir.IRBuilder(function.append_basic_block())


def _add_entry(context: Any, body: Any, signature: Any) -> None:
    """Define the C function that calls `body`, and hands what that raises to the reporter."""
    from llvmlite import ir

    result, *kinds = map(context.get_value_type, (signature.return_type, *signature.args))
    builder = _c_function(body.module, ENTRY, result, kinds)
    status, value = context.call_conv.call_function(
        builder, body, signature.return_type, signature.args, builder.function.args, ("noinline",)
    )
    with builder.if_then(status.is_error, likely=False):
        call_symbol(builder, _REPORTER, ir.VoidType(), [status.code, status.excinfoptr])
    builder.ret(value)


def _reporter_module(context: Any) -> Any:
    """Defines the function that hands an exception to `sys.unraisablehook`, as `@cfunc` does."""
    from llvmlite import ir
    from numba.core.callconv import errcode_t, excinfo_ptr_t

    module = context.create_module("reporter")
    builder = _c_function(module, _REPORTER, ir.VoidType(), [errcode_t, excinfo_ptr_t])
    python = context.get_python_api(builder)
    state = python.gil_ensure()
    status = context.call_conv._get_return_status(builder, *builder.function.args)
    context.call_conv.raise_error(builder, python, status)
    python.err_write_unraisable(python.get_null_object())
    python.gil_release(state)
    builder.ret_void()
    return module


def _declared_in(module: Any) -> list[str]:
    return [x.name for x in (*module.functions, *module.global_variables) if x.is_declaration]


def _is_masked(module: Any) -> bool:
    return any(name.startswith("llvm.masked.") for name in _declared_in(module))


def _module_of(library: Any) -> Any:
    return library._shared_module or library._final_module  # a cached one has only the first


def _library_to_inspect(function: Any, signature: Any) -> Any:
    """The code for one signature of an `@njit` function, in a form that shows any moved load.

    A second round of optimisation erases the signs. NUMBA_OPT=max has one, and so has a helper that
    was inlined before its caller was cached. Then this compiles a copy, which is never run.
    """
    import numba

    library = function.overloads[signature].library
    codegen, is_cached = library._codegen, bool(function.stats.cache_hits)
    first_round = codegen._loopvect, codegen._opt_level
    if (first_round == _LIGHT_ROUND and not is_cached) or not _is_masked(_module_of(library)):
        return library
    fresh = numba.jit(locals=function.locals, **function.targetoptions)(function.py_func)
    with compiler_lock(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the first compilation has given them
        codegen._loopvect, codegen._opt_level = _LIGHT_ROUND
        try:
            fresh.compile(signature)
        finally:
            codegen._loopvect, codegen._opt_level = first_round
    return fresh.overloads[signature].library


def reads_too_late(values: Sequence[Any]) -> bool:
    """Whether a load has passed a store in the `@njit` functions or `@cfunc`s among some values."""
    from numba.core.ccallback import CFunc
    from numba.core.registry import CPUDispatcher

    libraries = [each._library for each in values if isinstance(each, CFunc)]
    functions, done = [each for each in values if isinstance(each, CPUDispatcher)], set[Any]()
    # Compiling a copy also compiles or loads its helpers, for signatures that they lacked.
    while waiting := {(x, signature) for x in functions for signature in x.overloads} - done:
        libraries += [_library_to_inspect(*each) for each in waiting]
        done |= waiting
    for library in libraries:
        libraries += [x for x in dict.fromkeys(library._linking_libraries) if x not in libraries]
    return any(_is_masked(x) and has_late_load(str(x)) for x in map(_module_of, libraries))


def _limit_vectoriser(library: Any, vectorises: bool) -> None:
    """Let it run once at most. A second round would erase the signs of a moved load."""
    managers, codegen = library._codegen._module_pass_manager, copy.copy(library._codegen)
    library._codegen, (codegen._loopvect, codegen._opt_level) = codegen, _LIGHT_ROUND
    if not vectorises:
        codegen._module_pass_manager = lambda **x: managers(**x | {"loop_vectorize": False})


def optimised_module(
    signature: Any, emit: Callable[[Any, Any, Any], Any], vectorises: bool = True
) -> Any:
    """An LLVM module whose `ENTRY` is a C function, as `@cfunc(error_model="numpy")` would make.

    `emit` takes a context, a builder and the arguments, and gives the result. Numba's pipeline
    would take longer over a function of that one intrinsic than LLVM does over a small kernel.
    """
    import llvmlite.binding as llvm
    from llvmlite import ir
    from numba.core import callconv, runtime

    base = _load_numbers()
    context = base.subtarget(
        enable_nrt=True, error_model=callconv.create_error_model("numpy", base)
    )
    context.codegen()._check_llvm_bugs()
    library, module = context.codegen().create_library("nbgrad"), context.create_module("kernel")
    convention = context.call_conv
    kind = convention.get_function_type(signature.return_type, signature.args)
    body = ir.Function(module, kind, "nbgrad.body")
    body.linkage = "internal"
    builder = ir.IRBuilder(body.append_basic_block())
    with context.push_code_library(library):
        result = emit(context, builder, convention.decode_arguments(builder, signature.args, body))
    convention.return_value(
        builder, context.get_return_value(builder, signature.return_type, result)
    )
    _add_entry(context, body, signature)

    final = library._final_module
    final.link_in(llvm.parse_assembly(str(module)))
    final.verify()
    needed = dict.fromkeys(library._linking_libraries)
    if any(name.startswith("NRT_") for name in module.globals):
        load_cpu_target()
        needed[runtime.rtsys.library] = None
    for each in needed:
        final.link_in(each._get_module_for_linking(), preserve=True)
    _limit_vectoriser(library, vectorises)
    library._optimize_final_module()
    final = library._final_module
    if vectorises and _is_masked(final) and merged_loads(str(final)):
        return optimised_module(signature, emit, vectorises=False)
    if _REPORTER in _declared_in(final):  # so something may raise
        final.link_in(llvm.parse_assembly(str(_reporter_module(context))))
    return final


def object_code_of(module: Any, entry: str) -> tuple[bytes, dict[str, bool]]:
    """The object code of such a module, and for each symbol that it needs, whether it may reach it.

    The reporter calls Numba's helpers only for an exception, which most kernels cannot raise.
    Those kernels can be linked without the helpers, which spares a process Numba's import.
    The code exports one symbol: its `ENTRY`, under the name `entry`.
    """
    from numba.core.registry import cpu_target

    declared = _declared_in(module)
    own = [f for f in module.functions if not f.is_declaration and f.name != _REPORTER]
    bodies = "".join(map(str, own)) if any(x.startswith(_HELPERS) for x in declared) else ""
    can_raise = "picklebuf" in bodies  # where Numba keeps an exception's class and text
    for each in (*module.functions, *module.global_variables):
        if each.name == ENTRY:
            each.name = entry
        elif not (each.is_declaration or each.name.startswith("llvm.")):
            each.linkage = "internal"
    return cpu_target.target_context.codegen()._tm.emit_object(module), {
        name: can_raise or not name.startswith(_HELPERS) or f"@{name}" in bodies
        for name in declared
        if not name.startswith("llvm.")
    }


def numbas_engine() -> Any:
    """The LLVM execution engine that holds all of Numba's own functions."""
    from numba.core.registry import cpu_target

    return cpu_target.target_context.codegen()._engine._ee


def load_cpu_target() -> Any:
    """Make Numba register its overloads and publish its C helpers. Return its typing context."""
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context


_loaded_typing_context = functools.cache(load_cpu_target)


# Emitting LLVM instructions


def declare_variadic(function: Callable[..., Any], signature_for: Callable[..., Any]) -> None:
    """Type the calls of a function of any number of arguments, which `type_callable` cannot."""
    from numba import types
    from numba.core.typing import templates

    class Template(templates.AbstractTemplate):
        key = function

        def generic(self, args: Any, kwargs: Any) -> Any:
            return signature_for(*args)

    templates.infer_global(function, types.Function(Template))


def _typing_context() -> Any:
    from numba.core.registry import cpu_target

    return cpu_target.typing_context


def type_of_global(value: Any) -> Any:
    """The type that Numba gives a global variable with this value, such as `np.int64`."""
    return _typing_context().resolve_value_type(value)


def common_type(kinds: Sequence[Any]) -> Any:
    """The type to which Numba unifies these, or None."""
    return _typing_context().unify_types(*kinds)


def resolve_call(function: Any, given: Sequence[Any], is_basic: bool = False) -> tuple[Any, Any]:
    """A function's type, which `context.get_function` takes, and its signature for a call.

    A basic call is one of an operator on numbers or vectors, which needs no more to be loaded.
    """
    typing = _typing_context() if is_basic else _loaded_typing_context()
    kind = typing.resolve_value_type(function)
    signature = typing.resolve_function_type(kind, tuple(given), {})
    if signature is None:
        raise TypeError(f"{function} does not take {given}")
    return kind, signature


def resolve_intrinsic(function: Any, plain: Sequence[Any], literal: Sequence[Any]) -> Any:
    """The signature and the emitter that an `@intrinsic` gives for plain types or literal ones."""
    for given in (literal, plain) if function._prefer_literal else (plain, literal):
        if found := function._defn(_typing_context(), *given):
            return found
    raise TypeError(f"{function} does not take {literal}")


def attribute(context: Any, builder: Any, value: Any, kind: Any, name: str, is_called: bool) -> Any:
    """The value and the type of an attribute, or of a call of a method without arguments."""
    own = _loaded_typing_context().resolve_getattr(kind, name)
    if not is_called:
        return context.get_getattr(kind, name)(context, builder, kind, value, name), own
    signature = _typing_context().resolve_function_type(own, (), {})
    return context.get_function(own, signature)(builder, [value]), signature.return_type


def begin_helper(caller: Any, name: str, kinds: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    """A builder for a new function of these LLVM types in the caller's module, and its arguments.

    Numba's operations can raise in it: as in Numba's own functions, it returns a status, and its
    first two arguments are the places for a result and for an exception.
    """
    from llvmlite import ir

    module, own = caller.module, caller.function.ftype
    signature = ir.FunctionType(own.return_type, [ir.IntType(8).as_pointer(), own.args[1], *kinds])
    function = ir.Function(module, signature, module.get_unique_name(f"nbgrad.{name}"))
    function.linkage = "internal"
    return ir.IRBuilder(function.append_basic_block()), function.args[2:]


def abandon_helper(function: Any) -> None:
    """Leave only a declaration of a function that `begin_helper` began, and that nothing calls."""
    function.blocks, function.linkage = [], ""


def _places(builder: Any, memory: Any, kinds: Sequence[Any]) -> list[Any]:
    from llvmlite import ir

    record, index = ir.LiteralStructType(kinds).as_pointer(), ir.IntType(32)
    start = builder.bitcast(memory, record)
    return [builder.gep(start, [index(0), index(k)], True) for k in range(len(kinds))]


def end_helper(builder: Any, results: Sequence[Any]) -> None:
    """Return any number of values from such a function."""
    places = _places(builder, builder.function.args[0], [each.type for each in results])
    for value, place in zip(results, places, strict=True):
        builder.store(value, place)
    builder.ret(builder.function.ftype.return_type(0))


def return_from_caller(builder: Any) -> None:
    """End such a function, and have the function of Numba's that called it return None."""
    from numba.core.callconv import RETCODE_NONE

    builder.ret(RETCODE_NONE)


def call_helper(builder: Any, function: Any, results: Sequence[Any], args: Sequence[Any]) -> Any:
    """Call such a function, pass on what it raises, and give its results of these LLVM types."""
    from llvmlite import ir

    with builder.goto_entry_block():
        memory = builder.alloca(ir.LiteralStructType(results))
    places = builder.bitcast(memory, function.args[0].type), builder.function.args[1]
    status = builder.call(function, [*places, *args])
    with builder.if_then(builder.icmp_signed("!=", status, status.type(0)), likely=False):
        builder.ret(status)
    return [builder.load(each) for each in _places(builder, memory, results)]


def copy_function_attributes(source: Any, target: Any) -> None:
    """Give one builder's function the attributes of another's, even those new to llvmlite."""
    set.update(target.function.attributes, source.function.attributes)


def call_symbol(builder: Any, name: str, result: Any, args: Sequence[Any]) -> Any:
    """Call a C function or an LLVM intrinsic by name. `result` is the LLVM type that it returns."""
    from llvmlite import ir

    signature = ir.FunctionType(result, [each.type for each in args])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, args)


def stack_slot(builder: Any, value: Any) -> Any:
    """A pointer to a copy of a value, in a slot of the stack that each iteration reuses."""
    from numba.core import cgutils

    return cgutils.alloca_once_value(builder, value)


def counted_loop(builder: Any, count: Any) -> Any:
    """A context in which the emitted code runs `count` times. Its value has the `index`."""
    from numba.core import cgutils

    return cgutils.for_range(builder, count)


def add_function_attribute(builder: Any, attribute: str) -> None:
    """Give the current function an attribute, which llvmlite would refuse if it is new to it."""
    set.add(builder.function.attributes, attribute)


def distinct_metadata(module: Any) -> Any:
    """An empty metadata node that LLVM merges with no other. llvmlite cannot spell one."""
    from llvmlite import ir

    node = ir.MDValue(module, [], name=str(len(module.metadata)))
    node.descr = lambda buffer: buffer.append("distinct !{}\n")
    return node


def hint_loop(builder: Any, *hint: Any) -> None:
    """Put a hint on the jump back to a loop's start, which is the next that Numba will emit."""
    from llvmlite import ir

    module = builder.module
    hints = [*getattr(builder.branch, "hints", ()), module.add_metadata(list(hint))]

    def jump_back(target: Any) -> Any:
        del builder.branch
        loop = ir.MDValue(module, [], name=str(len(module.metadata)))
        loop.operands = (loop, *hints)
        jump = builder.branch(target)
        jump.set_metadata("llvm.loop", loop)
        return jump

    jump_back.hints = hints  # type: ignore[attr-defined]
    builder.branch = jump_back


# Calling compiled code as Python would


def call_catching(context: Any, builder: Any, function: Any, kinds: Any, args: Any) -> Any:
    """Call an `@njit` function. Give a new reference to what it raises, or 0, as an integer."""
    from llvmlite import ir

    compiled, word = function.overloads[tuple(kinds)], ir.IntType(64)
    context.add_linking_libs([compiled.library])
    status, _ = context.call_internal_no_propagate(
        builder, compiled.fndesc, compiled.signature, args
    )
    python = context.get_python_api(builder)
    slots = [stack_slot(builder, python.pyobj(None)) for _ in ("class", "value", "traceback")]
    with builder.if_then(status.is_error, likely=False):
        state = python.gil_ensure()
        context.call_conv.raise_error(builder, python, status)
        for name in ("PyErr_Fetch", "PyErr_NormalizeException"):
            call_symbol(builder, name, ir.VoidType(), slots)
        for each in slots[::2]:
            python.decref(builder.load(each))
        python.gil_release(state)
    return builder.ptrtoint(builder.load(slots[1]), word)


def raise_object(context: Any, builder: Any, address: Any) -> None:
    """If an integer is not 0, leave the function with the exception whose reference it holds."""
    with builder.if_then(builder.icmp_signed("!=", address, address.type(0)), likely=False):
        python = context.get_python_api(builder)
        state = python.gil_ensure()
        python.raise_object(builder.inttoptr(address, python.pyobj))
        python.gil_release(state)
        context.call_conv.return_exc(builder)


def borrowed_array(context: Any, builder: Any, kind: Any, *fields: Any) -> Any:
    """An array that owns no memory, from an address, a shape, and strides in bytes."""
    array, (address, shape, strides) = context.make_array(kind)(context, builder), fields
    count = address.type(1)
    for axis in range(kind.ndim):
        count = builder.mul(count, builder.extract_value(shape, axis))
    array.data, array.nitems = builder.inttoptr(address, array.data.type), count
    array.itemsize = address.type(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    array.shape, array.strides = shape, strides
    return array._getvalue()


def borrowed_generator(context: Any, builder: Any, kind: Any, words: Sequence[Any]) -> Any:
    """A NumPy `Generator` that holds no reference.

    The words are the addresses of the object, of its state, and of the functions that give the
    next uint64, uint32 and double.
    """
    from numba import types

    generator = context.make_helper(builder, kind)
    bits = context.make_helper(builder, types.NumPyRandomBitGeneratorType("bit_generator"))
    bits.state, bits.fnptr_next_uint64, bits.fnptr_next_uint32, bits.fnptr_next_double = words[1:]
    generator.parent = builder.inttoptr(words[0], generator.parent.type)
    generator.bit_generator = bits._getvalue()
    return generator._getvalue()


def only_reads(function: Any, kinds: Sequence[Any], names: Sequence[str]) -> list[str]:
    """Those of an `@njit` function's array parameters that LLVM has proved it not to write to."""
    compiled = function.overloads[tuple(kinds)]
    text = str(compiled.library.get_function(compiled.fndesc.mangled_name))
    parameters = next(x for x in text.splitlines() if x.startswith("define")).split("%arg.")
    reads = [
        after
        for before, after in zip(parameters, parameters[1:], strict=False)
        if " readonly " in before or " readnone " in before
    ]
    return [name for name in names if any(x.startswith(f"{name}.4,") for x in reads)]


# Reading the functions that users have decorated


def is_numba_type(value: Any) -> bool:
    """Whether a value is a type such as `numba.float64`."""
    return type(value).__module__ == "numba.core.types.scalars"


def is_syntax_module(name: str) -> bool:
    """Whether a module defines Numba's types, or markers such as `prange`."""
    return name.startswith(("numba.core.types", "numba.misc.special"))


CROSS_2D = "numba.np.arraymath.cross2d"  # where `cross2d` is defined


def is_cpu_function(value: Any) -> bool:
    """Whether a value was made by `@njit`, or by `@vectorize` for one thread of the CPU."""
    return str(type(value).__module__).startswith(("numba.core.registry", "numba.np.ufunc.dufunc"))


def is_intrinsic(value: Any) -> bool:
    """Whether a value was made by `@intrinsic`."""
    return type(value).__module__ == "numba.core.extending" and hasattr(value, "_defn")


def _dispatcher_of(function: Any) -> Any:
    return getattr(function, "_dispatcher", function)  # a ufunc wraps one


def python_function(function: Any) -> Any:
    """The function that one of Numba's decorators was given. Anything else stays as it is."""
    return getattr(_dispatcher_of(function), "py_func", function)


class Decoration(NamedTuple):
    """What one of Numba's decorators was told."""

    options: dict[str, Any]  # its keywords, such as "inline", "locals" and "error_model"
    signatures: list[Any]  # empty if any other signature may yet be compiled
    is_ufunc: bool


def decoration_of(function: Any) -> Decoration:
    """How a function was passed to `@jit`, `@vectorize` or `@guvectorize`."""
    dispatcher = _dispatcher_of(function)
    is_ufunc = dispatcher is not function
    is_closed = function._frozen if is_ufunc else not getattr(dispatcher, "_can_compile", True)
    signatures = [x.signature for x in dispatcher.overloads.values() if not x.objectmode]
    options = {**dispatcher.targetoptions, "locals": dispatcher.locals}
    return Decoration(options, signatures if is_closed else [], is_ufunc)


def frozen_globals(function: Any) -> Iterator[tuple[str, Any]]:
    """The name of each global or free variable, and the value that Numba compiled in for it."""
    from numba.core import ir

    filename = python_function(function).__code__.co_filename
    for result in _dispatcher_of(function).overloads.values():
        for block in getattr(result.type_annotation, "blocks", {}).values():  # none if cached
            for each in (line.value for line in block.find_insts(ir.Assign)):
                if isinstance(each, ir.Global | ir.FreeVar) and each.loc.filename == filename:
                    yield each.name, each.value


def best_signature(signatures: Sequence[Any], given: Sequence[Any]) -> Any:
    """The signature that Numba ranks first for arguments of these types, or None if none fits."""
    from numba.core.registry import cpu_target

    return cpu_target.typing_context.resolve_overload("", signatures, tuple(given), {})


def ufunc_loop_types(ufunc: Any, given: Sequence[Any]) -> tuple[Any, ...] | None:
    """The argument types of the loop that a `@vectorize` function has for these types, if any."""
    found = ufunc.find_ewise_function(tuple(given))[0]
    return getattr(found, "args", found)


def core_dimensions(ufunc: Any) -> list[int] | None:
    """For a `@guvectorize` function, the number of dimensions that each argument has in it."""
    builder = getattr(ufunc, "gufunc_builder", None)
    return builder and [len(each) for each in (*builder.sin, *builder.sout)]


# Reading typed containers and jitclasses


def typed_container(cls: Any) -> Any:
    """`list` for the class `numba.typed.List`, `dict` for `numba.typed.Dict`, or else None."""
    sorts = {"numba.typed.typedlist.List": list, "numba.typed.typeddict.Dict": dict}
    return sorts.get(f"{cls.__module__}.{cls.__name__}") if isinstance(cls, type) else None


def type_of_object(value: Any) -> Any:
    """Numba's type for a jitclass instance, or for a typed container that has one. Else None."""
    if typed_container(type(value)):
        return value._numba_type_ if value._typed else None
    is_instance = type(value).__module__ == "numba.experimental.jitclass.boxing"
    return value._numba_type_ if is_instance else None


def type_made_by(cls: Any) -> Any:
    """Numba's type for the instances of a jitclass, or None for anything else."""
    is_jitclass = type(cls).__module__ == "numba.experimental.jitclass.base"
    return cls.class_type.instance_type if is_jitclass else None


def address_of_object(value: Any) -> int:
    """Where the data of such an object lie. Each time Numba hands it out, it has a new `id`."""
    if typed_container(type(value)):
        return int(value._opaque.data)
    offset = sys.modules["numba.experimental.jitclass._box"].box_dataptr_offset
    return ctypes.c_int64.from_address(id(value) + offset).value


class Stencil(NamedTuple):
    """What `@stencil` was given. `border` is its `cval`, if it has one."""

    function: Callable[..., Any]
    neighborhood: Any
    standard_indexing: Sequence[str]
    border: Any


def stencil_of(function: Any) -> Stencil | None:
    """The parts of a function that `@stencil` made, or None for anything else."""
    if type(function).__module__ != "numba.stencils.stencil":
        return None
    given, python = function.options, function.kernel_ir.func_id.func
    names = given.get("standard_indexing", ())
    return Stencil(python, given.get("neighborhood"), names, given.get("cval"))


# Reading overloads. Numba records each `@overload` and `@intrinsic` as a class, its "template".


class Overload(NamedTuple):
    """What `@overload`, `@overload_method` or `@overload_attribute` was given."""

    chooser: Callable[..., Any]  # takes the types of a call, and returns an implementation
    options: dict[str, Any]  # as in `Decoration`
    prefers_literals: bool
    attribute: str  # the name of the method or attribute, if it is one
    is_method: bool


def overload_in(template: Any) -> Overload | None:
    """The overload that a template stands for, or None if it is of another kind."""
    if not hasattr(template, "_overload_func"):
        return None
    options = {**getattr(template, "_jit_options", {}), "inline": template._inline.value}
    attribute, is_method = getattr(template, "_attr", ""), getattr(template, "is_method", False)
    return Overload(template._overload_func, options, template.prefer_literal, attribute, is_method)


def _registered(kind: str) -> Sequence[Any]:
    templates = sys.modules.get("numba.core.typing.templates")
    return getattr(getattr(templates, "builtin_registry", None), kind, ())


def registration_count() -> int:
    """A number that grows whenever a function gets a template. It is 0 until Numba is imported."""
    return len(_registered("globals"))


def function_templates() -> Iterator[tuple[Any, Any]]:
    """Each function and template that has been registered so far."""
    for function, kind in _registered("globals")[:]:
        yield from ((function, each) for each in getattr(kind, "templates", ()))


def attribute_templates(name: str) -> list[Any]:
    """The templates that have been registered so far for methods and attributes of this name."""
    return [each for each in _registered("attributes") if getattr(each, "_attr", "") == name]


def for_the_cpu(templates: Sequence[Any]) -> list[Any]:
    """Those of some templates that Numba tries on the CPU, in its order."""
    targets = [getattr(each, "metadata", {}).get("target", "generic") for each in templates]
    pairs = list(zip(templates, targets, strict=True))
    return [each for wanted in ("cpu", "generic") for each, target in pairs if target == wanted]


def templates_before(template: Any, function: Any) -> list[Any]:
    """The templates of a function that Numba tries before this one. Loading its own is slow."""
    tried = for_the_cpu(load_cpu_target().resolve_value_type(function).templates)
    return tried[: tried.index(template)]


def template_accepts(template: Any, given: Sequence[Any], named: dict[str, Any]) -> bool:
    """Whether a template takes arguments of these types. It may raise `NumbaError` instead."""
    return template(load_cpu_target()).apply(tuple(given), named) is not None


def attribute_template(owner: Any, name: str) -> Any:
    """The template that Numba finds for an attribute of a value of type `owner`, or None."""
    found = load_cpu_target().find_matching_getattr_template(owner, name)
    return found and found["template"]


# CUDA


def is_simulator(cuda: Any) -> bool:
    """Whether the module `numba.cuda` is the simulator."""
    return str(cuda.jit.__module__).startswith("numba.cuda.simulator")


def pause_simulator_between_polls() -> None:
    """The simulator polls its threads in a busy loop, which would keep the GIL from them."""

    def is_alive(thread: threading.Thread) -> bool:
        thread.join(1e-5 if getattr(thread, "syncthreads_blocked", False) else 2e-4)
        return threading.Thread.is_alive(thread)

    if kernels := sys.modules.get("numba.cuda.simulator.kernel"):
        kernels.BlockThread.is_alive = is_alive


def is_out_of_device_memory(error: Exception) -> bool:
    """Whether an error from `numba.cuda` carries the driver's code for a full device."""
    return getattr(error, "code", None) == 2


def free_pending_device_memory(context: Any) -> None:
    """Free the device arrays that have died, which Numba would free later in one batch."""
    context.deallocations.clear()


def declare_untypable(kind: type, message: str) -> None:
    """Make Numba raise a TypeError with this message for an argument of a class."""

    def refuse(value: object) -> None:
        raise TypeError(message)

    kind._numba_type_ = property(refuse)  # type: ignore[attr-defined]
