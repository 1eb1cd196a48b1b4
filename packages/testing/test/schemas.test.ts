import { afterEach, expect, it, vi } from "@effect/vitest"
import { Effect, Result, Schema } from "effect"
import { Aggregate, Event, SchemaLock } from "eventfold"
import { checkLock } from "eventfold/testing/Schemas"
import { writeFileSync } from "node:fs"
import { scratchFolder } from "../../../test/support/databases.ts"

const app = (cents: Schema.Number) => {
  const events = [Event.make("paid", { cents })]
  return {
    aggregates: [Aggregate.make({ name: "a", events, schema: Schema.Int, initial: 0, evolve: { paid: () => 0 } })]
  }
}

afterEach(() => void vi.unstubAllEnvs().restoreAllMocks())

it.live("checkLock rejects a break and a missing file, and a compatible edit only if frozen", () =>
  Effect.flatMap(scratchFolder, (folder) =>
    Effect.promise(async () => {
      const file = `${folder}/lock.json`
      await expect(checkLock(app(Schema.Int), file)).rejects.toThrow("the file is missing")
      writeFileSync(file, Result.getOrThrow(SchemaLock.update(app(Schema.Int), undefined)).text)
      await expect(checkLock(app(Schema.Natural), file)).rejects.toThrow(`"paid" v1, field cents`)

      vi.stubEnv("CI", "true")
      await checkLock(app(Schema.Int), file, { frozen: true })
      await expect(checkLock(app(Schema.Finite), file, { frozen: true })).rejects.toThrow("does not have them yet")

      const warn = vi.spyOn(console, "warn").mockReturnValue()
      await checkLock(app(Schema.Finite), file)
      expect(warn.mock.calls).toEqual([[expect.stringContaining(`"paid" v1 of aggregate "a" is changed`)]])
    })
  )
)
