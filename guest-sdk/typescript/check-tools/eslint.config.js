import js from "@eslint/js";
import typescript from "typescript-eslint";

export default [
  js.configs.recommended,
  ...typescript.configs.strictTypeChecked,
  { languageOptions: { parserOptions: { projectService: true } } },
  // These run under Node, whose types are not installed.
  { files: ["**/*-tools/*.js"], ...typescript.configs.disableTypeChecked },
];
