"""The texel half of a decoder as a WebGL 2 fragment shader. Units go four to a vec4, and weights sit in a texture."""

import numpy as np

from codec_material.network import LARGEST_EXPONENT, TAPS, Network

TEXTURE_WIDTH = 1024

_PROLOGUE = f"""#version 300 es
precision highp float;
precision highp int;
uniform highp sampler2DArray latents;
uniform highp sampler2D weights;
uniform int k;
uniform vec4 tone;  // ceiling, span of the logarithm, scale to white, exponent
out vec4 colour;
const ivec2 TAPS[{len(TAPS)}] = ivec2[]({", ".join(f"ivec2({x}, {y})" for y, x in TAPS)});
vec4 weight(int at) {{ return texelFetch(weights, ivec2(at % {TEXTURE_WIDTH}, at / {TEXTURE_WIDTH}), 0); }}
mat4 block(int at) {{ return mat4(weight(at), weight(at + 1), weight(at + 2), weight(at + 3)); }}
"""


def quads(count: int) -> int:
    return -(-count // 4)


def generate(network: Network) -> tuple[str, np.ndarray]:
    """The shader, and the RGBA rows of its texture `weights`.

    The page runs the direction layers once a frame, and passes `basis` (RGB for each feature, then the constant) and
    `steer` (scales, then shifts, each padded to a multiple of four).
    """
    sizes, body, texture = network.architecture, [], [np.empty((0, 4))]

    def dense(source: str, target: str, layer: np.ndarray, rectify: bool) -> None:
        outputs, inputs = quads(len(layer)), quads(layer.shape[1] - 1)
        padded = np.pad(layer, [(0, -len(layer) % 4), (0, 0)])
        columns = np.pad(padded[:, :-1], [(0, 0), (0, -(layer.shape[1] - 1) % 4)])
        # For each vec4 of outputs: a column of weights for each input, then the biases.
        rows = np.column_stack([columns, padded[:, -1]]).reshape(outputs, 4, -1).transpose(0, 2, 1).reshape(-1, 4)
        body.append(f"""
  vec4 {target}[{outputs}];
  for (int o = 0; o < {outputs}; o++) {{
    int at = {sum(map(len, texture))} + o * {4 * inputs + 1};
    vec4 sum = weight(at + {4 * inputs});
    for (int i = 0; i < {inputs}; i++) sum += block(at + 4 * i) * {source}[i];
    {target}[o] = {"max(sum, 0.0)" if rectify else "sum"};
  }}""")
        texture.append(rows)

    hidden, place_at = "inputs", len(TAPS) * sizes.channels
    body.append(f"""
  ivec2 size = textureSize(latents, 0).xy;
  vec2 place = vec2(gl_FragCoord.x, float(size.y) - gl_FragCoord.y);
  vec4 inputs[{quads(place_at + 2)}];
  for (int i = 0; i < {quads(place_at + 2)}; i++) inputs[i] = vec4(0.0);
  for (int c = 0; c < {sizes.channels}; c++) if (c < k) {{
    float here = texelFetch(latents, ivec3(place, c), 0).r;
    for (int t = 0; t < {len(TAPS)}; t++) {{
      float there = texelFetch(latents, ivec3(clamp(ivec2(place) + TAPS[t], ivec2(0), size - 1), c), 0).r;
      int at = c * {len(TAPS)} + t;
      inputs[at / 4][at % 4] = t == 0 ? here : there - here;
    }}
  }}
  vec2 position = 2.0 * place / vec2(size) - 1.0;
  for (int at = {place_at}; at < {place_at + 2}; at++) inputs[at / 4][at % 4] = position[at - {place_at}];""")
    for depth in range(sizes.texel_depth):
        dense(hidden, hidden := f"texel{depth}", network.layers[hidden], rectify=True)
    features = network.layers["features"] * network.gains[:, None]
    dense("inputs", "direct", np.pad(features[:, : place_at + 2], [(0, 0), (0, 1)]), rectify=False)
    dense(hidden, "features", features[:, place_at + 2 :], rectify=False)
    body.append(f"""
  vec3 value = basis[{sizes.features}];
  for (int f = 0; f < {sizes.features}; f++) value += basis[f] * (direct[f / 4] + features[f / 4])[f % 4];""")
    uniforms = f"uniform vec3 basis[{sizes.features + 1}];\n"
    if lobes := quads(sizes.lobes):
        uniforms += f"uniform vec4 steer[{2 * lobes}];\n"
        dense(hidden, "lobes", network.layers["lobes"], rectify=False)
        body.append(
            f"\n  for (int i = 0; i < {lobes}; i++) lobes[i] = max(lobes[i] * steer[i] + steer[{lobes} + i], 0.0);"
        )
        dense("lobes", "mixed", network.layers["mix"], rectify=True)
        dense("mixed", "exponents", network.layers["colour"], rectify=False)
        body.append(f"\n  value += exp(min(exponents[0].rgb, {LARGEST_EXPONENT}));")
    body.append("""
  value = clamp(value, 0.0, tone.x);
  if (tone.y > 0.0) value = exp(value * tone.y) - 1.0;
  colour = vec4(pow(clamp(value * tone.z, 0.0, 1.0), vec3(tone.w)), 1.0);""")
    rows = np.vstack(texture)
    return f"{_PROLOGUE}{uniforms}void main() {{{''.join(body)}\n}}\n", np.pad(
        rows, [(0, -len(rows) % TEXTURE_WIDTH), (0, 0)]
    )
