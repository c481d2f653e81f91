// Derives the protocol's types from its schema, then bundles the extension and its chat view into dist/.
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { compile } from "json-schema-to-typescript";

// The server never sends a null: it leaves the field out.
const withoutNulls = (key, value) => (key === "anyOf" ? value.filter(({ type }) => type !== "null") : value);
const { methods, $defs } = JSON.parse(readFileSync("../../docs/protocol.schema.json", "utf8"), withoutNulls);

const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
const signatures = Object.entries(methods).map(([name, { params, result = {} }]) => [name, object({ params, result })]);
const schema = { ...object(Object.fromEntries(signatures)), $defs };
writeFileSync("src/protocol.d.ts", await compile(schema, "Methods", { additionalProperties: false, format: false }));

const common = { bundle: true, minify: true, outdir: "dist" };
await build({ ...common, entryPoints: ["src/extension.ts"], platform: "node", external: ["vscode"] });
await build({ ...common, entryPoints: ["webview/chat.ts", "webview/chat.css"] });
copyFileSync("../../LICENSE", "dist/LICENSE");
