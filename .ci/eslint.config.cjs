const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  { files: ["crates/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["interop/**/*.js"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
];
