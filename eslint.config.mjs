import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target/"] },
  js.configs.recommended,
  { files: ["crates/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["interop/**/*.js"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
];
