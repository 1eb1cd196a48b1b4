import { afterAll, beforeAll, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { samplesOf, writeSamples } from "./support/docs.ts"
import { root, run } from "./support/processes.ts"

const pages = ["README.md", ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`)].map((page) =>
  join(root, page)
)
const samples = pages.flatMap(samplesOf)
// Inside the package, so that "eventfold" resolves to it.
const folder = join(root, ".docs-build")
const clean = () => rmSync(folder, { recursive: true, force: true })

beforeAll(() => {
  clean()
  writeSamples(folder, samples)
  const compilerOptions = { noEmit: true, types: ["node"] }
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ extends: "../tsconfig.base.json", compilerOptions }))
  writeFileSync(
    join(folder, "vitest.config.js"),
    `export default { ssr: { resolve: { conditions: ["eventfold-source", "import", "node"] } } }`
  )
})
afterAll(clean)

it.live("the manual's code compiles", () =>
  Effect.map(run([join(root, "node_modules/typescript/bin/tsc"), "-p", folder]), (result) =>
    expect(result).toMatchObject({ stdout: "", code: 0 })
  )
)

it.live.each(samples.filter(({ file }) => !file.endsWith(".test.ts")))(
  "$file runs, and prints what the manual says",
  ({ file, output }) =>
    Effect.map(run([file], { cwd: folder, env: { NO_COLOR: "1" } }), (result) =>
      expect(result).toEqual({ code: 0, stdout: output, stderr: "" })
    )
)

it.live("the manual's tests pass", () =>
  Effect.gen(function* () {
    const { code, stdout } = yield* run(
      [join(root, "node_modules/vitest/vitest.mjs"), "run", "--reporter=json", "--outputFile=report.json"],
      { cwd: folder }
    )
    const { numFailedTests, testResults } = JSON.parse(readFileSync(join(folder, "report.json"), "utf8"))
    expect({ code, numFailedTests, files: testResults.length }, stdout).toEqual({
      code: 0,
      numFailedTests: 0,
      files: samples.filter(({ file }) => file.endsWith(".test.ts")).length
    })
  })
)

it("the manual's links lead to files", () => {
  const links = pages.flatMap((page) =>
    [...readFileSync(page, "utf8").matchAll(/\]\((?!https:|#)([^)#]+)/g)].map(([, path]) => join(dirname(page), path!))
  )
  expect(links.filter((path) => !existsSync(path))).toEqual([])
})
