"""A static estimate of each product's inner loop on cores that are not at hand. It is no timing.

Needs LLVM 19's llvm-mc and llvm-mca, and the kernels that `scripts/test-emulated` has dumped.
Give the folders of dumps: target/emulated/neon/tested, or one that HALFSTEP_DUMP_KERNELS has filled.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROUNDS = 200
ARM = ["neoverse-n1", "neoverse-n2", "neoverse-v1", "neoverse-v2"]
INTEL = ["skylake-avx512", "icelake-server", "sapphirerapids"]
# Each whole tile, and the cores that have its instructions and would run it.
KERNELS = {
    "neon-F64-6x8": ARM,
    "neon-F32-6x16": ARM,
    "neon-LongI16-6x16": ARM,
    "neon-WidenedF16-6x16": ARM[:1],
    "neon-WidenedBf16-6x16": ARM[:1],
    "neon-LongF16-6x16": ARM[1:],
    "neon-MatrixBf16-6x16": ARM[1:],
    "avx512-F64-6x32": INTEL,
    "avx512-F32-6x64": INTEL,
    "avx512-WidenedF16-6x64": INTEL,
    "avx512-WidenedBf16-6x64": INTEL[:2],
    "avx512-PairedI16-6x64": INTEL[::2],
    "avx512-DotI16-6x64": INTEL[1:],
    "avx512-DotBf16-6x64": INTEL[2:],
}
ARITHMETIC = re.compile(r"(fmla|smlal|bfmmla|fcvtl|shll|vfmadd|vp(dp|madd|addd|movzx|slld)|vdpbf|vcvtph)")


def llvm(tool: str, text: str, *flags: str) -> str:
    return subprocess.check_output([shutil.which(f"{tool}-19") or tool, *flags], input=text, text=True)


def inner_loop(dump: Path) -> list[str]:
    """What lies between the first two jumps, which skip the unrolled loop and close it."""
    if "neon" in dump.name:
        words = (int(line.split()[1], 16).to_bytes(4, "little") for line in dump.read_text().splitlines())
        text = " ".join(hex(byte) for word in words for byte in word)
        lines = llvm("llvm-mc", text, "--disassemble", "--triple=aarch64", "--mattr=+all").splitlines()
    else:
        lines = [line.split(maxsplit=1)[1] for line in dump.read_text().splitlines()]
    lines = [line.strip() for line in lines]
    first, second, *_ = (number for number, line in enumerate(lines) if line.startswith(("b.", "j")))
    return lines[first + 1 : second]


def cycles(lines: list[str], core: str) -> float:
    """Simulated for one round."""
    is_arm = core in ARM
    text = ("" if is_arm else ".intel_syntax noprefix\n") + "\n".join(lines)
    triple = "aarch64" if is_arm else "x86_64"
    report = llvm("llvm-mca", text, f"--mtriple={triple}", f"--mcpu={core}", f"--iterations={ROUNDS}")
    return float(report.split("Total Cycles:")[1].split()[0]) / ROUNDS


def main() -> None:
    dumps = {path.stem: path for folder in sys.argv[1:] for path in Path(folder).glob("product-*.s")}
    for name, cores in KERNELS.items():
        if not (dump := dumps.get(f"product-{name}")):
            print(f"| {name} | not dumped |")
            continue
        loop = inner_loop(dump)
        spills = sum(bool(re.search(r"\b(sp|rsp)\b", line)) for line in loop)
        arithmetic = [line for line in loop if ARITHMETIC.match(line)]
        shares = (f"{core} {cycles(arithmetic, core) / cycles(loop, core):.0%}" for core in cores)
        print(f"| {name} | {spills} spills | {', '.join(shares)} |")


if __name__ == "__main__":
    main()
