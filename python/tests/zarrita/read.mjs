// Compares each NAME.zarr in a folder with NAME.raw, bit for bit.

import assert from "node:assert";
import fs from "node:fs";
import path from "node:path";

import FileSystemStore from "@zarrita/storage/fs";
import * as zarr from "zarrita";

const folder = process.argv[2];
const names = fs.readdirSync(folder).filter((name) => name.endsWith(".zarr"));
assert(names.length > 0, `${folder} holds no arrays`);
for (const name of names) {
  const array = await zarr.open(new FileSystemStore(path.join(folder, name)), { kind: "array" });
  const { data } = await zarr.get(array);
  const expected = fs.readFileSync(path.join(folder, name.replace(/zarr$/, "raw")));
  assert(expected.equals(new Uint8Array(data.buffer, data.byteOffset, data.byteLength)), `${name} differs`);
}
console.log(`zarrita.js read ${names.length} arrays bit for bit`);
