import { defineConfig } from "vitest/config"
import projects from "./vitest.workspace.ts"

export default defineConfig({
  // Tests import "eventfold" as users do, and get its source.
  ssr: { resolve: { conditions: ["eventfold-source", "import", "node"] } },
  test: { projects, testTimeout: 180_000, hookTimeout: 60_000, maxWorkers: 2 }
})
