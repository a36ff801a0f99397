"""A numba dispatcher that does only the work that kernels need, which shortens a cold start.

It differs from `numba.njit` in four ways:

- numba builds every callee as if Python might call it: it adds two wrappers, optimizes it and
  emits machine code, and then repeats that inside each caller. Here a callee is only lowered to
  LLVM IR, and the kernel that Python calls links, optimizes and emits its call tree once.
- It omits numba's passes for language features that kernels do not use: closures,
  comprehensions, `with`, `literally`, and fused array expressions.
- It caches numba's repeated type queries.
- It runs one LLVM pipeline, where numba runs three, and leaves the Python wrapper unoptimized.

numba has no public interface for this, so pyproject.toml limits it to the tested minor version.
"""

import copy
import functools
import gc
from collections.abc import Callable
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import (
    analysis,
    cgutils,
    codegen,
    compiler,
    ir,
    ir_utils,
    registry,
    typed_passes,
    typing,
    untyped_passes,
)
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.extending import intrinsic, lower_builtin
from numba.cpython import builtins

from sidecode_core.kernel_cache import CpuKernelCache


def _make_selector(builtin: Any, for_numbers: Any) -> Any:
    """Return an intrinsic for `min` or `max` that uses `for_numbers` on two or more numbers."""

    def select(context: Any, *operands: Any) -> Any:
        packed = types.StarArgTuple.from_types(operands)
        if all(isinstance(operand, types.Number) for operand in operands):
            return for_numbers.__wrapped__(context, packed)
        function = context.resolve_value_type(builtin)
        signature = context.resolve_function_type(function, operands, {})

        def lower_call(target: Any, builder: Any, _: Any, arguments: Any) -> Any:
            unpacked = cgutils.unpack_tuple(builder, arguments[0])
            return target.get_function(function, signature)(builder, unpacked)

        return signature.return_type(packed), lower_call

    return intrinsic(select)


_INTRINSICS = {
    id(int): builtins.cast_int,
    id(min): _make_selector(min, builtins.min_vararg),
    id(max): _make_selector(max, builtins.max_vararg),
}


@register_pass(mutates_CFG=False, analysis_only=False)
class _ReplaceBuiltins(FunctionPass):  # type: ignore[misc]
    """Call the intrinsics behind `int`, `min` and `max`, for which numba compiles a function."""

    _name = "sidecode_replace_builtins"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                load = assignment.value
                if isinstance(load, ir.Global) and id(load.value) in _INTRINSICS:
                    load.name, load.value = f"_{load.name}", _INTRINSICS[id(load.value)]
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _PruneNoneBranches(FunctionPass):  # type: ignore[misc]
    """Remove the branches that an argument of None makes unreachable."""

    _name = "sidecode_prune_none_branches"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        if types.none not in state.args:
            return False
        function = state.func_ir
        for assignment in function.blocks[min(function.blocks)].find_insts(ir.Assign):
            if (
                isinstance(assignment.value, ir.Arg)
                and state.args[assignment.value.index] == types.none
            ):
                assignment.value = ir.Const(None, assignment.loc)
        function._definitions = ir_utils.build_definitions(function.blocks)
        analysis.dead_branch_prune(function, state.args)
        return True


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.InlineInlinables,
    _ReplaceBuiltins,
    _PruneNoneBranches,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.InlineOverloads,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class KernelDispatcher(registry.CPUDispatcher):  # type: ignore[misc]  # numba has no types.
    """Calls `function` from Python or from other kernels. `options` are those of `numba.njit`."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        options = {**options, "nopython": True, "no_cfunc_wrapper": True}
        super().__init__(function, targetoptions=options, pipeline_class=_Compiler)
        self._cache = CpuKernelCache(self)

    def compile(self, signature: Any) -> Any:
        """Pause garbage collection meanwhile: it would repeatedly scan numba's live objects."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile(signature)
        finally:
            if was_enabled:
                gc.enable()

    @functools.cached_property
    def _numba_type_(self) -> Any:
        """The type that a calling kernel sees: a function whose calls lower to a subroutine."""
        compile_subroutine = functools.cache(self._compile_subroutine)

        class Template(typing.templates.AbstractTemplate):  # type: ignore[misc]
            key = self.py_func

            def generic(_, arguments: Any, keywords: Any) -> Any:  # noqa: N805
                parameters, arguments = self._compiler.fold_argument_types(arguments, keywords)
                return compile_subroutine(tuple(arguments)).signature.replace(pysig=parameters)

        def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            subroutine = compile_subroutine(signature.args)
            context.add_linking_libs([subroutine.library])
            return context.call_internal(builder, subroutine.fndesc, signature, arguments)

        lower_builtin(self.py_func, types.VarArg(types.Any))(lower_call)
        self.targetctx.refresh()
        return types.Function(Template)

    def _compile_subroutine(self, argument_types: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        self.targetdescr.options.parse_as_flags(flags, self.targetoptions)
        flags.no_compile = flags.no_cpython_wrapper = True
        pipeline = _Compiler(self.typingctx, self.targetctx, None, argument_types, None, flags, {})
        return pipeline.compile_extra(self.py_func)


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        manager = PassManager("kernel")
        for compiler_pass in _PASSES:
            manager.add_pass(compiler_pass)
        manager.finalize()
        return [manager]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        library_class = _SubroutineLibrary if self.state.flags.no_compile else _EntryPointLibrary
        self.state.library = library_class(self.state.targetctx.codegen(), function.__qualname__)
        # Unrolling doubles LLVM's time. Only the server's floating-point sums repay that.
        self.state.library.unrolls_loops = bool(self.state.flags.fastmath)
        self.state.library.enable_object_caching()
        contexts = _memoize_contexts(self.state.typingctx, self.state.targetctx)
        self.state.typingctx, self.state.targetctx = contexts
        return super().compile_extra(function)


def _memoize_contexts(typing_context: Any, target_context: Any) -> tuple[Any, Any]:
    """Return copies of numba's two contexts that answer each distinct query once.

    Type inference resolves every operator on each iteration towards its fixed point, and lowering
    resolves it again.
    """

    @functools.cache
    def resolve_operator(operator: Any) -> Any:
        original = typing_context.resolve_value_type(operator)
        function = object.__new__(type(original))  # `copy` would return the interned original.
        vars(function).update(vars(original), get_call_type=_memoize_call(original.get_call_type))
        return function

    def resolve_value_type(value: Any) -> Any:
        is_operator = getattr(value, "__module__", None) == "_operator"
        return (resolve_operator if is_operator else typing_context.resolve_value_type)(value)

    memoized = copy.copy(typing_context)
    memoized.resolve_function_type = _memoize_call(typing_context.resolve_function_type)
    memoized.resolve_value_type = resolve_value_type
    return memoized, target_context.subtarget(typing_context=memoized)


def _memoize_call(resolve: Callable[[Any, Any, Any], Any]) -> Callable[[Any, Any, Any], Any]:
    """Cache a function whose last two parameters are a call's argument and keyword types."""
    cached = functools.cache(lambda first, types, items: resolve(first, types, dict(items)))
    return lambda first, types, keywords: cached(first, tuple(types), tuple(dict(keywords).items()))


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _SubroutineLibrary(_Library):
    """Unoptimized IR for callers to link. It has no machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _EntryPointLibrary(_Library):
    """A kernel that Python calls, with its call tree."""

    unrolls_loops = False

    def _get_module_for_linking(self) -> Any:
        """Return the module itself, where numba clones it: callers link a subroutine instead."""
        return self._final_module

    def _optimize_final_module(self) -> None:
        # A subroutine with internal linkage is dropped once it has been inlined.
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = binding.Linkage.internal
            elif function.name.startswith("_ZN7cpython"):  # The wrapper only unpacks arguments.
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = True
        tuning.loop_unrolling = tuning.loop_interleaving = self.unrolls_loops
        builder = binding.create_pass_builder(self._codegen._tm, tuning)

        # Reference counts block vectorization, so they are pruned before it, and after inlining.
        preparation = binding.create_new_module_pass_manager()
        preparation.add_sroa_pass()
        preparation.add_instruction_combine_pass()
        preparation.add_simplify_cfg_pass()
        for passes in (preparation, builder.getModulePassManager()):
            passes.add_refprune_pass()
            passes.run(self._final_module, builder)
