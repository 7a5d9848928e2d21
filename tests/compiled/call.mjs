// Calls one kernel of an unlinked WebAssembly object: node call.mjs OBJECT SYMBOL BASE. Memory from BASE on is read from
// standard input and written back; it starts with the kernel's row of words.
import { readFileSync, writeFileSync } from "node:fs";

const [path, symbol, baseText] = process.argv.slice(2);
const base = Number(baseText);
const image = readFileSync(0);
const memory = new WebAssembly.Memory({ initial: Math.ceil((base + image.length) / 65536) + 1 });
const env = {
  __linear_memory: memory,
  __stack_pointer: new WebAssembly.Global({ value: "i32", mutable: true }, base),
  __indirect_function_table: new WebAssembly.Table({ initial: 0, element: "anyfunc" }),
};
const { instance } = await WebAssembly.instantiate(readFileSync(path), { env });
new Uint8Array(memory.buffer).set(image, base);
process.exitCode = instance.exports[symbol](base);
writeFileSync(path + ".memory", new Uint8Array(memory.buffer, base, image.length));
