import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Decryption } from "../src/internal/shared/decryption.ts"
import { newKey, unwrapAll, wrap } from "../src/internal/keys/values.ts"
import { parseMasterKeys } from "../src/internal/model/masterKeys.ts"

const masters = parseMasterKeys(`${"A".repeat(43)}=`)!
const decryption = Decryption.defaultValue()
const ada = { tenant: "", kind: "person", id: "ada" }

it.effect("a key that has just been unwrapped is given to no other subject, and not without its master key", () =>
  Effect.gen(function* () {
    const key = newKey()
    const values = [wrap(masters[0]!, ada, key)]
    expect(yield* unwrapAll({ masters, decryption }, [ada], values)).toMatchObject([{ id: key.id }])
    for (const other of [{ id: "bob" }, { kind: "firm" }, { tenant: "t" }]) {
      const error = yield* Effect.flip(unwrapAll({ masters, decryption }, [{ ...ada, ...other }], values))
      expect(error.reason).toBe("KeyMissing")
    }
    const error = yield* Effect.flip(unwrapAll({ masters: parseMasterKeys("none")!, decryption }, [ada], values))
    expect(error.reason).toBe("WrongMasterKey")
  })
)
