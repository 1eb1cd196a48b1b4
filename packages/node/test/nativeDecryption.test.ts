import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { NodeStorage } from "eventfold/node"
import { decrypt, encrypt, randomKeyBytes } from "../../core/src/internal/keys/cipher.ts"
import { keyAccess } from "../../core/src/internal/keys/keyring.ts"
import { Decryption } from "../../core/src/internal/shared/decryption.ts"
import { nativeDecryption } from "../src/internal/nativeDecryption.ts"

const decryptNatively = Effect.runSync(Effect.provide(Decryption, nativeDecryption))
const key = randomKeyBytes()

it.each([0, 1, 63, 64, 65, 100_000])("decrypts %i bytes that the portable code has encrypted", (length) => {
  const plaintext = Uint8Array.from({ length }, (_, n) => n)
  const decrypted = decrypt(decryptNatively, key, encrypt(key, plaintext, "zoë"), "zoë")
  expect(Buffer.compare(decrypted!, plaintext)).toBe(0)
})

it("gives nothing for another key, another subject or any changed byte", () => {
  const text = encrypt(key, Buffer.from("Ada Lovelace"), "ada")
  expect(decrypt(decryptNatively, randomKeyBytes(), text, "ada")).toBeUndefined()
  expect(decrypt(decryptNatively, key, text, "bob")).toBeUndefined()
  const bytes = Buffer.from(text, "base64")
  for (const [n, byte] of bytes.entries()) {
    const changed = Buffer.from(bytes.with(n, byte ^ 1)).toString("base64")
    expect(decrypt(decryptNatively, key, changed, "ada")).toBeUndefined()
  }
})

it.effect("is what a storage from a URL uses", () =>
  Effect.gen(function* () {
    expect(decryptNatively).not.toBe(Decryption.defaultValue())
    for (const layer of [NodeStorage.layer({ url: "memory:" }), NodeStorage.layerSql({ url: "sqlite::memory:" })])
      expect((yield* Effect.provide(keyAccess, layer)).decryption).toBe(decryptNatively)
  })
)
