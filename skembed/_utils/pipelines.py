"""numba pipelines that optimize a kernel and its inlined functions once, as a whole.

By default, numba optimizes each function twice and generates its machine code, and then repeats
that work in each caller that inlines it. This takes a sixth of the compilation time.
"""

from typing import Any

from llvmlite.binding import Linkage, ModuleRef
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelLibrary(JITCodeLibrary):
    """A library without the per-function passes, which the module's passes include."""

    def _optimize_functions(self, module: ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout


class _InlineLibrary(_KernelLibrary):
    """A library that keeps its functions as IR, and gives the execution engine none to compile."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()  # The module that callers link.
        for module, linkage in [
            (self._shared_module, Linkage.linkonce_odr),
            (self._final_module, Linkage.available_externally),
        ]:
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage


class KernelPipeline(Compiler):
    """The pipeline of a function that Python calls."""

    library_class = _KernelLibrary

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = self.library_class(self.state.targetctx.codegen(), "skembed")
        self.state.library.enable_object_caching()


class InlinePipeline(KernelPipeline):
    """The pipeline of a function that only kernels call."""

    library_class = _InlineLibrary
