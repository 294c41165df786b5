import js from "@eslint/js";
import typescript from "typescript-eslint";

export default [
  { ignores: ["eslint.config.js"] },
  js.configs.recommended,
  ...typescript.configs.strictTypeChecked,
  // tsc finds undefined names, and knows the browser's.
  { languageOptions: { parserOptions: { projectService: true } }, rules: { "no-undef": "off" } },
];
