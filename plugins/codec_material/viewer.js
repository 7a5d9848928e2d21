const material = JSON.parse(document.getElementById("material").textContent);
const canvas = document.querySelector("canvas");
const slider = document.getElementById("k");
const status = document.getElementById("status");

// One triangle that covers the canvas.
const VERTEX_SHADER = `#version 300 es
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, 0.0, 1.0); }`;

async function unpack(text, Type) {
  const binary = atob(text);
  const packed = new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
  const inflated = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Type(await new Response(inflated).arrayBuffer());
}

const dot = (a, b) => a.reduce((sum, value, at) => sum + value * b[at], 0);
const unit = (vector) => vector.map((value) => value / Math.hypot(...vector));

function apply(layer, inputs) {
  const width = inputs.length + 1;
  const row = (at) => dot([...inputs, 1], layer.subarray(at * width, (at + 1) * width));
  return Array.from({ length: layer.length / width }, (_, at) => row(at));
}

function directionInputs(light, view) {
  const nearness = (direction, anchor) => Math.max(1 - (1 - dot(anchor, direction)) / material.reach, 0) ** 2;
  const encode = (direction) => [...direction, ...material.anchors.map((anchor) => nearness(direction, anchor))];
  if (!material.usesView) return encode(light);
  const halfway = unit([light[0] + view[0], light[1] + view[1], light[2] + view[2] + 1e-6]);
  const [[lx, ly, lz], [vx, vy, vz]] = [light, view];
  const highlights = material.glosses.map((gloss) => Math.exp(gloss * (halfway[2] - 1)));
  const products = [lx * vx + ly * vy, lx * vy - ly * vx, lz * vz];
  return [...[light, view, halfway].flatMap(encode), ...highlights, ...products];
}

function covariances(light) {
  const { knots } = material;
  const matern = (distance) => (1 + distance) * Math.exp(-distance);
  const polar = (direction) => Math.acos(Math.min(Math.max(direction[2], 0), 1));
  const amplitude = (angle) =>
    Math.exp(knots.fading * (Math.cos(angle) - 1)) * (1 + knots.glare * Math.exp(-((angle / knots.glare_angle) ** 2)));
  return knots.lights.map((knot, at) => {
    const distance = Math.hypot(...knot.map((value, axis) => value - light[axis]));
    const slope = knot[0] * light[0] + knot[1] * light[1];
    const rings = matern(Math.abs(polar(knot) - polar(light)) / knots.ring_reach) * (knots.rings + knots.slopes * slope);
    const shared = (matern(distance / knots.reach) + rings) * amplitude(polar(knot)) * amplitude(polar(light));
    return knots.constant + shared + knots.noises[at] * Math.max(1 - distance / knots.own_reach, 0) ** 2;
  });
}

// RGB for each feature in turn, as the shader's array of vec3 wants it.
function basis(layers, light, view) {
  let values = material.knots ? apply(layers.precision, covariances(light)) : directionInputs(light, view);
  for (let depth = 0; layers[`direction${depth}`]; depth++) {
    values = apply(layers[`direction${depth}`], values).map((value) => Math.max(value, 0));
  }
  const byColour = apply(layers.basis, values);
  return byColour.map((_, at) => byColour[(at % 3) * (byColour.length / 3) + Math.floor(at / 3)]);
}

function steer(layers, light) {
  const values = apply(layers.steer, light);
  const lobes = values.length / 2;
  const padding = Array(-lobes & 3).fill(0);
  return [...values.slice(0, lobes), ...padding, ...values.slice(lobes), ...padding];
}

function link(gl) {
  const program = gl.createProgram();
  for (const [type, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, material.shader]]) {
    const shader = gl.createShader(type);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    if (!gl.getShaderParameter(shader, gl.COMPILE_STATUS)) throw new Error(gl.getShaderInfoLog(shader));
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(gl.getProgramInfoLog(program));
  gl.useProgram(program);
  return (name) => gl.getUniformLocation(program, name);
}

function bindTexture(gl, target, slot, location) {
  gl.activeTexture(gl.TEXTURE0 + slot);
  gl.bindTexture(target, gl.createTexture());
  for (const filter of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER]) gl.texParameteri(target, filter, gl.NEAREST);
  gl.uniform1i(location, slot);
}

// Returns a function that draws the material for a light, a view and a number of channels.
async function prepare() {
  const { width, height, weightsWidth } = material;
  Object.assign(canvas, { width, height });
  const gl = canvas.getContext("webgl2", { antialias: false, depth: false, preserveDrawingBuffer: true });
  if (!gl) throw new Error("this browser has no WebGL 2");
  const uniform = link(gl);
  gl.pixelStorei(gl.UNPACK_ALIGNMENT, 2);
  const latents = await unpack(material.latents, Uint16Array);
  bindTexture(gl, gl.TEXTURE_2D_ARRAY, 0, uniform("latents"));
  const maps = latents.length / (width * height);
  gl.texImage3D(gl.TEXTURE_2D_ARRAY, 0, gl.R16F, width, height, maps, 0, gl.RED, gl.HALF_FLOAT, latents);
  const weights = await unpack(material.weights, Float32Array);
  bindTexture(gl, gl.TEXTURE_2D, 1, uniform("weights"));
  const rows = weights.length / 4 / weightsWidth;
  gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA32F, weightsWidth, rows, 0, gl.RGBA, gl.FLOAT, weights);
  if (gl.getError() || gl.drawingBufferWidth < width || gl.drawingBufferHeight < height) {
    throw new Error("it is too large for this device; write the page again with a smaller --size");
  }
  gl.uniform4fv(uniform("tone"), material.tone);
  const layers = {};
  for (const [name, packed] of Object.entries(material.layers)) layers[name] = await unpack(packed, Float32Array);
  if (material.knots) layers.precision = await unpack(material.knots.precision, Float64Array);

  return (light, view, k) => {
    gl.uniform1i(uniform("k"), k);
    gl.uniform3fv(uniform("basis"), basis(layers, light, view));
    if (layers.steer) gl.uniform4fv(uniform("steer"), steer(layers, light));
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  };
}

// The hemisphere seen from above: the middle of the picture is the normal, and its edge the horizon.
function lift(x, y) {
  return unit([x, y, Math.sqrt(Math.max(1 - x * x - y * y, 0))]);
}

function control(draw) {
  const directions = { light: lift(-0.5, 0.5), view: [0, 0, 1] };
  const moved = (event) => (event.shiftKey && material.usesView ? "view" : "light");
  const show = (name) => `${name} ${directions[name].map((value) => value.toFixed(2)).join(" ")}`;
  let waiting = false;
  function redraw() {
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(() => {
      waiting = false;
      draw(directions.light, directions.view, slider.valueAsNumber);
      document.getElementById("count").textContent = `${slider.value} of ${material.k}`;
      status.textContent = show("light") + (material.usesView ? `, ${show("view")} (hold Shift to move it)` : "");
    });
  }
  function follow(event) {
    const box = canvas.getBoundingClientRect();
    const zoom = Math.min(box.width / canvas.width, box.height / canvas.height);
    const x = (2 * (event.clientX - box.left) - box.width) / (canvas.width * zoom);
    const y = (box.height - 2 * (event.clientY - box.top)) / (canvas.height * zoom);
    directions[moved(event)] = lift(x, y);
    redraw();
  }
  canvas.addEventListener("pointermove", follow);
  canvas.addEventListener("pointerdown", follow);
  canvas.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
    if (!step) return;
    const [x, y] = directions[moved(event)];
    directions[moved(event)] = lift(x + step[0] / 20, y + step[1] / 20);
    redraw();
  });
  Object.assign(slider, { min: Math.min(1, material.k), max: material.k, value: material.k, oninput: redraw });
  redraw();
}

prepare().then(control, (error) => (status.textContent = `Cannot draw this material: ${error.message}`));
