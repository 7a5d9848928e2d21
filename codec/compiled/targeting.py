"""From portable bitcode to one processor's machine code."""

from typing import Any

from llvmlite import binding

from codec.compiled.processors import SUPPLIED, Processor, triple_of
from codec.compiled.supplied import supplied_functions
from codec.errors import CodecError

# Not features but advice, which holds for every processor that has the features.
_TUNING = {"x86_64": ",+fast-dpwssd,-slow-unaligned-mem-16,-slow-unaligned-mem-32"}


def _machine(processor: Processor) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    architecture = processor.architecture
    features = ",".join(f"+{feature}" for feature in processor.features) + _TUNING.get(architecture, "")
    target = binding.Target.from_triple(triple_of(processor))
    if architecture == "wasm32":
        return target.create_target_machine(features=features, opt=3, codemodel="default")
    return target.create_target_machine(features=features.lstrip(","), opt=3, jit=True)


def optimise(portable: bytes, processor: Processor) -> bytes:
    machine = _machine(processor)
    module = _parse(portable, machine)  # the layout changes first: WebAssembly's pointers are half as wide
    supplied = binding.parse_assembly(str(supplied_functions(processor)), module._context)
    supplied.triple, supplied.data_layout = module.triple, module.data_layout
    module.link_in(supplied)
    for name in SUPPLIED:
        module.get_function(name).linkage = "internal"
    # Rows of one array never overlap, but their ranges over a whole outer loop do, and that would keep them scalar.
    binding.set_option("", "-hoist-runtime-checks=false")
    options = binding.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.slp_vectorization = True
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    if needed := [each.name for each in module.functions if each.is_declaration and not each.name.startswith("llvm.")]:
        raise CodecError(f"a kernel calls {needed[0]}, but kernels must stand alone, without numba's run-time library")
    return module.as_bitcode()


def generate(optimised: bytes, processor: Processor) -> bytes:
    """An object file."""
    machine = _machine(processor)
    return machine.emit_object(_parse(optimised, machine))


def _parse(bitcode: bytes, machine: Any) -> Any:
    module = binding.parse_bitcode(bitcode, binding.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return module
