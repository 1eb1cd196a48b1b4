/** Decrypts personal values with `node:crypto`, which takes half as long as Effect's portable code, or less. */
import { type Decrypt, Decryption, tagLength } from "#core/shared/decryption"
import * as Layer from "effect/Layer"
import { createDecipheriv, getCiphers } from "node:crypto"

const algorithm = "chacha20-poly1305"

const decryptNatively: Decrypt = (key, nonce, ciphertext, boundTo) => {
  const decipher = createDecipheriv(algorithm, key, nonce, { authTagLength: tagLength })
  decipher.setAAD(boundTo, { plaintextLength: ciphertext.length - tagLength })
  decipher.setAuthTag(ciphertext.subarray(-tagLength))
  const plaintext = decipher.update(ciphertext.subarray(0, -tagLength))
  try {
    decipher.final() // checks the tag
    return plaintext
  } catch {
    return undefined
  }
}

/** Some builds lack the cipher, such as those for FIPS. They keep the portable code. */
export const nativeDecryption: Layer.Layer<never> = getCiphers().includes(algorithm)
  ? Layer.succeed(Decryption, decryptNatively)
  : Layer.empty
