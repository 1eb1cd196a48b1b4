import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { hash } from "node:crypto"
import { run } from "../../../test/support/processes.ts"

it.live("keys and fingerprints get the same digests in a runtime with neither node:crypto nor crypto.subtle", () =>
  Effect.gen(function* () {
    // Every length around the ends of a few blocks, and characters of every width.
    const texts = [...Array.from({ length: 200 }, (_, length) => "x".repeat(length)), "é€😀\ud800\0".repeat(20_000)]
    const program = `
      const { readFileSync } = await import("node:fs")
      const texts = JSON.parse(readFileSync(0, "utf8"))
      delete process.getBuiltinModule
      Object.defineProperty(crypto, "subtle", { value: undefined })
      const { storedFingerprint } = await import("./packages/core/src/internal/model/storedKey.ts")
      console.log(JSON.stringify(texts.map((text) => storedFingerprint(text))))`
    const { stderr, stdout } = yield* run(["--input-type=module", "--eval", program], { input: JSON.stringify(texts) })
    expect(stderr).toBe("")

    const long = texts.pop()!
    const key = `${long.slice(0, 100).toWellFormed().replaceAll("\0", "\x01")}\x01${hash("sha256", JSON.stringify(long))}`
    expect(JSON.parse(stdout)).toEqual([...texts, key].map((text) => `\x01sha256:${hash("sha256", text)}`))
  })
)
