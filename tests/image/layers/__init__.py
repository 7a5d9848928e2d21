from codec.compiled import kernel
from codec.compiled.arguments import Int16_2D
from codec.compiled.dense import Inputs, Layers, apply_layer
from codec.compiled.vector import pointer


@kernel
def dense(layers: Layers, inputs: Int16_2D, outputs: Int16_2D) -> None:
    apply_layer(layers, 0, len(inputs), Inputs(pointer(inputs, 0), 1, 0, 0), pointer(outputs, 0))
