"""Tests that the SIMD operations compile to vector instructions on other CPU architectures."""

import subprocess
import sys

import pytest

# Cross-compiles the SGD kernel, and prints the assembly. It runs in a subprocess, because it
# registers additional LLVM targets for the whole process.
CROSS_COMPILE_SCRIPT = """
import re

import llvmlite.binding as llvm
import numba

from skembed import ComE, datasets
from skembed._embedding.sgd import train_rows

# A fit provides the signature. The IR of a cached kernel is unavailable, so compile a new copy.
ComE(40, n_communities=2).fit(datasets.make_communities(60, 2, random_state=0)[0])
kernel = numba.njit(_nrt=False, error_model="numpy")(train_rows.py_func)
kernel.compile(train_rows.signatures[0])
host_ir = kernel.inspect_llvm(kernel.signatures[0])
portable_ir = re.sub(r'"target-(cpu|features)"="[^"]*"', "", host_ir)
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
for triple, cpu in [("x86_64-linux-gnu", "haswell"), ("aarch64-linux-gnu", "neoverse-n1")]:
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu)
    module = llvm.parse_assembly(portable_ir)
    module.triple = triple
    module.data_layout = str(machine.target_data)
    print(machine.emit_assembly(module))
"""


@pytest.fixture(scope="module")
def assembly_lines():
    process = subprocess.run(
        [sys.executable, "-c", CROSS_COMPILE_SCRIPT], capture_output=True, text=True
    )
    if "No available targets" in process.stderr:
        pytest.skip("this build of llvmlite supports only the host architecture")
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


@pytest.mark.parametrize(
    ("instruction", "register"), [("vfmadd", "ymm"), ("fmla", ".4s")], ids=["avx2", "neon"]
)
def test_sgd_kernel_uses_vector_multiply_add(assembly_lines, instruction, register):
    assert sum(instruction in line and register in line for line in assembly_lines) > 100
