import { createRequire } from "node:module";

// The linters are installed beside the web page.
const require = createRequire(new URL("../../../profiler-user/page/", import.meta.url));

export default [
  require("@eslint/js").configs.recommended,
  { languageOptions: { globals: require("globals").node } },
  { files: ["*.js"], languageOptions: { sourceType: "commonjs" } },
];
