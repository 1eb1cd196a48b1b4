import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { readFileSync, writeFileSync } from "node:fs"
import { scratchFolder } from "../../../test/support/databases.ts"
import { run } from "../../../test/support/processes.ts"
import { bin } from "./support.ts"

const oneLine = (text: string) => expect.stringMatching(new RegExp(`^eventfold: [^\\n]*${text}[^\\n]*\\n$`))

const project = Effect.map(scratchFolder, (folder) => {
  const file = `${folder}/lock.json`
  const schema = (line: string, app = "app") =>
    run([bin, "schema", ...line.split(" "), "--file", file], {
      env: { EVENTFOLD_APP: `packages/node/test/fixtures/${app}.ts` }
    })
  return { file, schema }
})

it.live("schema check fails until an edit is recorded, and update lets a break in only by name", () =>
  Effect.gen(function* () {
    const { file, schema } = yield* project
    expect(yield* schema("check")).toMatchObject({ code: 2, stderr: oneLine("lock.json: the file is missing") })
    writeFileSync(file, `{ "eventfoldSchemaLock": 1, "aggregates": {}, "followers": {} }`)
    const listed = expect.stringContaining(`"paid" v1`)
    expect(yield* schema("check")).toMatchObject({ code: 1, stdout: listed, stderr: oneLine("schema update") })
    expect(yield* schema("update")).toMatchObject({ code: 0, stdout: listed })
    const locked = readFileSync(file, "utf8")

    const checked = yield* schema("check --json", "edited")
    expect(checked.code).toBe(1)
    expect(JSON.parse(checked.stdout).breaks).toMatchObject([{ name: "paid", version: 1, field: "currency" }])
    expect(yield* schema("update", "edited")).toMatchObject({ code: 1, stderr: oneLine("--never-deployed paid") })
    expect(readFileSync(file, "utf8")).toBe(locked)

    expect(yield* schema("update --never-deployed paid", "edited")).toMatchObject({ code: 0 })
    expect(yield* schema("check", "edited")).toMatchObject({ code: 0, stdout: `The events match ${file}.\n` })
  })
)

it.live("a damaged lock is called so, exits with 2 and is not overwritten", () =>
  Effect.gen(function* () {
    const { file, schema } = yield* project
    yield* schema("update")
    const damaged = readFileSync(file, "utf8").replace(`"int"`, `"itn"`)
    writeFileSync(file, damaged)
    for (const line of ["check", "update --never-deployed paid"])
      expect(yield* schema(line)).toEqual({ code: 2, stdout: "", stderr: oneLine(`damaged: .*"itn" is not a type`) })
    expect(readFileSync(file, "utf8")).toBe(damaged)
  })
)
