import css from "@eslint/css";
import js from "@eslint/js";
import html from "@html-eslint/eslint-plugin";
import { defineConfig } from "eslint/config";
import globals from "globals";

export default defineConfig([
  {
    files: ["*.js"],
    extends: [js.configs.recommended],
    languageOptions: { globals: globals.browser },
  },
  { files: ["*.css"], plugins: { css }, language: "css/css", extends: ["css/recommended"] },
  {
    files: ["*.html"],
    plugins: { html },
    language: "html/html",
    extends: ["html/recommended"],
    // Layout is prettier's.
    rules: Object.fromEntries(
      [
        "attrs-newline",
        "element-newline",
        "indent",
        "no-extra-spacing-attrs",
        "no-extra-spacing-tags",
        "require-closing-tags",
      ].map((rule) => [`html/${rule}`, "off"]),
    ),
  },
]);
