"""From portable bitcode to one processor's machine code."""

from typing import Any

from llvmlite import binding, ir

from codec.compiled.processors import PAIR_PRODUCTS, REGISTER_BYTES, InstructionSet, Processor, triple_of
from codec.errors import CodecError

_I16, _I32, _I64 = (ir.IntType(bits) for bits in (16, 32, 64))
# Not features but advice, which holds for every processor that has the features.
_TUNING = {"x86_64": ",+fast-dpwssd,-slow-unaligned-mem-16,-slow-unaligned-mem-32"}


def _machine(processor: Processor) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    architecture = processor.instructions.architecture
    features = ",".join(f"+{feature}" for feature in processor.features) + _TUNING.get(architecture, "")
    target = binding.Target.from_triple(triple_of(processor.instructions))
    if architecture == "wasm32":
        return target.create_target_machine(features=features, opt=3, codemodel="default")
    return target.create_target_machine(features=features.lstrip(","), opt=3, jit=True)


def optimise(portable: bytes, instructions: InstructionSet) -> bytes:
    machine = _machine(Processor(instructions.name, instructions))
    module = _parse(portable, machine)  # the layout changes first: WebAssembly's pointers are half as wide
    supplied = binding.parse_assembly(str(_supplied_functions(instructions)), module._context)
    supplied.triple, supplied.data_layout = module.triple, module.data_layout
    module.link_in(supplied)
    for name in (PAIR_PRODUCTS, REGISTER_BYTES):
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


def _supplied_functions(instructions: InstructionSet) -> ir.Module:
    module = ir.Module()

    def define(name: str, result: ir.Type, *parameters: ir.Type) -> ir.IRBuilder:
        function = ir.Function(module, ir.FunctionType(result, parameters), name)
        function.attributes.add("alwaysinline")
        return ir.IRBuilder(function.append_basic_block())

    define(REGISTER_BYTES, _I64).ret(_I64(instructions.register_bytes))
    builder = define(PAIR_PRODUCTS, ir.VectorType(_I32, 16), *[ir.VectorType(_I16, 32)] * 2)

    def pick(lanes: range, *vectors: ir.Value) -> ir.Value:
        return builder.shuffle_vector(vectors[0], vectors[-1], ir.VectorType(_I32, len(lanes))(list(lanes)))

    if instructions.pair_products is None:
        products = builder.mul(*(builder.sext(each, ir.VectorType(_I32, 32)) for each in builder.function.args))
        builder.ret(builder.add(pick(range(0, 32, 2), products), pick(range(1, 32, 2), products)))
        return module
    name, lanes = instructions.pair_products
    kind = ir.FunctionType(ir.VectorType(_I32, lanes // 2), [ir.VectorType(_I16, lanes)] * 2)
    instruction = ir.Function(module, kind, name)
    parts = [
        builder.call(instruction, [pick(range(at, at + lanes), each) for each in builder.function.args])
        for at in range(0, 32, lanes)
    ]
    while len(parts) > 1:
        parts = [pick(range(2 * parts[0].type.count), *parts[at : at + 2]) for at in range(0, len(parts), 2)]
    builder.ret(parts[0])
    return module
