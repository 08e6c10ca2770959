import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";

export default defineConfig(globalIgnores(["target", "fuzz", "crates/server/web/*.js"]), js.configs.recommended, {
  files: ["crates/server/web/views/*.js"],
  languageOptions: { sourceType: "script" },
  // The server joins these files into one script, so `tsc` resolves the names that they share.
  rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local" }], eqeqeq: "error", "prefer-const": "error" },
});
