import { expect, it } from "@effect/vitest"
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

it.live("checkLock rejects a missing file, a break, and a compatible edit that is not recorded", () =>
  Effect.flatMap(scratchFolder, (folder) =>
    Effect.promise(async () => {
      const file = `${folder}/lock.json`
      await expect(checkLock(app(Schema.Int), file)).rejects.toThrow("the file is missing")
      writeFileSync(file, Result.getOrThrow(SchemaLock.update(app(Schema.Int), undefined)).text)
      await expect(checkLock(app(Schema.Natural), file)).rejects.toThrow(`"paid" v1, field cents`)

      await expect(checkLock(app(Schema.Finite), file)).rejects.toThrow(/"paid" v1 .* is changed.*schema update/)
      await checkLock(app(Schema.Int), file)
    })
  )
)
