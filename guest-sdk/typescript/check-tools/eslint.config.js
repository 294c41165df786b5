import js from "@eslint/js";
import typescript from "typescript-eslint";

export default [
  js.configs.recommended,
  ...typescript.configs.strictTypeChecked,
  { languageOptions: { parserOptions: { projectService: true } } },
  // Effects and JSON are written with templates, which are quicker than calls of `String`.
  { rules: { "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }] } },
  // The rule against `!` stays on.
  { rules: { "@typescript-eslint/non-nullable-type-assertion-style": "off" } },
  // These run under Node, whose types are not installed, or define the globals that the types describe.
  { files: ["**/*-tools/**/*.js"], ...typescript.configs.disableTypeChecked },
  {
    files: ["**/globals/*.js"],
    languageOptions: { globals: { atob: false, btoa: false, DOMException: false, performance: false } },
  },
];
